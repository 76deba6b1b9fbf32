"""What a worker of `solve` does: it plays training episodes, searches layouts and evaluates."""

import math
import time
from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from archive.trajectories import Action, Actions, as_actions
from goexplore import watchdog
from goexplore.crashes import note_crash
from goexplore.limits import Allowance
from goexplore.policies.env import EnvState, PolicyEnv
from goexplore.policies.evaluation import EpisodeResult, Evaluator
from goexplore.policies.policy import Policy
from goexplore.policies.success import Ending
from goexplore.training.collector import Collector, Step, TrainEnv
from robustify.demos.preparation import is_lucky
from robustify.par import Par
from robustify.solving.episodes import Aim, Examples, Moment, Recording, examples_of, record, without_loops
from robustify.solving.search import Attempt, Finding, LayoutSearch, Task
from robustify.solving.settings import SolveSettings

_FRAMES_A_TASK = 1000  # of a search, so that a job can stop soon
_PATIENCE = 2  # steps allowed for each that the solution has left


class Start(NamedTuple):
    layout: int
    step: int
    steps_left: int
    par: Par | None
    state: EnvState


class Plan(NamedTuple):
    aim: Aim
    reward_unit: float
    stall_steps: float
    starts: list[Start]  # to draw from


class Outcome(NamedTuple):
    ending: Ending
    has_reached: bool  # the aim, even if only for a moment
    start: tuple[int, int] | None  # its layout and step. None: the episode began at reset, on a new seed.
    attempt: Attempt | None = None  # if such an episode fell short
    examples: Examples | None = None  # if it reached the aim in spite of loops
    whole: Examples | None = None  # where observations have goals


class LayoutEnv(TrainEnv):
    """Episodes on new seeds, and others from part of the way along a solution. One that gets nowhere is cut short."""

    plan: Plan

    def __init__(self, task: Task, settings: SolveSettings, number: int, seed: int) -> None:
        super().__init__(task.spec, seed, float, None)
        self._settings, self._cells = settings, task.make_cells(self.simulator)
        self._counted = self._cells if settings.counts_cells else None

    def reset(self) -> None:
        starts, seed = self.plan.starts, next(self._seeds)
        is_backward = starts and self.rng.random() < self._settings.backward_share
        self._from = starts[self.rng.integers(len(starts))] if is_backward else None
        if self._from:
            self.set_state(self._from.state)
            self.simulator.reseed(seed)  # or the solution's luck would be the policy's
        else:
            self.reset_to(seed)
        self._moments: list[Moment] = []
        self._rewards: list[float] = []
        self._seen: set[Hashable] = set()
        self._news_at = 0
        self._arrived_at: int | None = None  # the step at which the environment first reported a success
        self._deadline = _PATIENCE * self._from.steps_left + self._settings.spare_steps if self._from else math.inf

    def step(self, action: Any) -> Step:
        plan, moment = self.plan, Moment.of(self, self._cells, action)
        points = self.play(action)
        self._moments.append(moment)
        self._rewards.append(points)
        steps = len(self._moments)
        if moment.state not in self._seen or points > 0:
            self._seen.add(moment.state)
            self._news_at = steps
        if self.report and self._arrived_at is None:
            self._arrived_at = steps
        is_over = self.done or steps >= min(self._deadline, self._news_at + plan.stall_steps)
        if is_over:
            self.reports.append(self._outcome())
        terminated = self.simulator.has_terminated
        return Step(points / plan.reward_unit, terminated, is_over and not terminated)

    def _outcome(self) -> Outcome:
        moments, controls, start, ending = self._moments, self.eval_config.controls, self._from, self.ending()
        aim = self.plan.aim._replace(par=start.par) if start else self.plan.aim
        arrived_at = self._arrived_at if aim.rule.given is None else None
        has_reached = arrived_at is not None or aim.is_reached(ending)
        outcome = Outcome(ending, has_reached, start and (start.layout, start.step))
        if self.preprocessor.goal:
            outcome = outcome._replace(whole=examples_of(moments, controls.noop))
        if not has_reached:
            tried = as_actions(self._actions[: self._news_at])
            return outcome if start else outcome._replace(attempt=Attempt(self._seed, tried))
        moments = moments[:arrived_at]
        steps = without_loops([each.state for each in moments], self._rewards)
        if len(steps) == len(moments):
            return outcome
        return outcome._replace(examples=examples_of([moments[step] for step in steps], controls.noop))


class SolveWorker(Collector):
    def __init__(self, task: Task, settings: SolveSettings) -> None:
        super().__init__(task.spec, partial(LayoutEnv, task, settings))
        self._task = task
        self._search: tuple[Attempt, LayoutSearch] | None = None
        self._evaluator: Evaluator | None = None

    @cached_property
    def _env(self) -> PolicyEnv:
        return PolicyEnv(self._task.spec.eval_config, self._task.spec.preprocessor)

    def search(
        self, attempt: Attempt, guide: bytes | None, aim: Aim, most_frames: int, allowance: Allowance
    ) -> tuple[Finding | None, int]:
        """Begins that search, or goes on with it. Returns what it found if it is over, and the frames just used."""
        under_way, self._search = self._search, None
        search = under_way[1] if under_way and under_way[0] == attempt else None
        before = search.frames if search else 0
        try:
            with watchdog.giving_up_after(allowance.deadline - time.time()):
                search = search or LayoutSearch(self._task, self._env, attempt, guide, most_frames)
                while not (finding := search.advance(aim, allowance.less(search.frames - before))):
                    if allowance.at_most(_FRAMES_A_TASK).is_spent(search.frames - before):
                        self._search = attempt, search
                        break
        except watchdog.TimeIsUp:
            finding = None
        except Exception as error:
            actions = vars(error).get("actions") or ()
            note_crash(error, self._env.eval_config.env_spec.but(seed=attempt.seed), actions)
            raise
        return finding, search.frames - before if search else 0

    def replay(self, seed: int, actions: Actions) -> Recording:
        return record(self._env, self._task.make_cells(self._env.simulator), seed, actions)

    def judge_luck(self, seed: int, actions: Sequence[Action], par: Par) -> tuple[bool, int]:
        simulator = self._env.simulator
        before = simulator.frames
        verdict, frames = is_lucky(simulator, seed, actions, par), simulator.frames - before
        simulator.frames = before  # a search may be counting them
        return verdict, frames

    def evaluate(self, saved_policy: bytes, seeds: Sequence[int], allowance: Allowance) -> list[EpisodeResult]:
        self._evaluator = self._evaluator or Evaluator(saved_policy)
        self._evaluator.policy = Policy.load(saved_policy)
        return self._evaluator.evaluate_together(seeds, allowance=allowance)
