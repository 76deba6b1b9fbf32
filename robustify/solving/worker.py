"""What a worker of `solve` does: it plays training episodes, searches layouts and evaluates."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from archive.trajectories import Action, Actions, as_actions
from goexplore.policies.env import Conditions, EnvState, PolicyEnv
from goexplore.policies.evaluation import EpisodeResult, Evaluator
from goexplore.policies.policy import Policy
from goexplore.training.collector import Collector, Step, TrainEnv
from robustify.demos.preparation import is_lucky
from robustify.solving.episodes import (
    Examples,
    Moment,
    Solution,
    examples_of,
    record,
    reported_success,
    without_loops,
)
from robustify.solving.search import Attempt, Finding, LayoutSearch, Task
from robustify.solving.settings import SolveSettings

_FRAMES_A_TASK = 1000  # of a search, so that a job can stop soon
_PATIENCE = 2  # steps allowed for each that the solution has left


class Start(NamedTuple):
    layout: int
    step: int
    steps_left: int
    state: EnvState


class Plan(NamedTuple):
    goal: Conditions
    reward_unit: float
    stall_steps: float
    starts: list[Start]  # to draw from


class Outcome(NamedTuple):
    start: Start | None  # without its state. None: the episode began at reset, on a new seed.
    succeeded: bool
    attempt: Attempt | None = None  # if such an episode failed
    examples: Examples | None = None  # if it succeeded in spite of loops
    whole: Examples | None = None  # where observations have goals


class LayoutEnv(TrainEnv):
    """Episodes on new seeds, and others from part of the way along a solution. One that gets nowhere is cut short."""

    plan: Plan

    def __init__(self, task: Task, settings: SolveSettings, number: int, seed: int) -> None:
        super().__init__(task.spec, seed, float, None)
        self._settings, self._cells = settings, task.make_cells(self.simulator)
        self._counted = self._cells if settings.counts_cells else None

    def reset(self) -> None:
        starts, self._seed = self.plan.starts, next(self._seeds)
        is_backward = starts and self.rng.random() < self._settings.backward_share
        self._from = starts[self.rng.integers(len(starts))] if is_backward else None
        if self._from:
            self.set_state(self._from.state)
            self.simulator.reseed(self._seed)  # or the solution's luck would be the policy's
        else:
            self.reset_to(self._seed)
        self._moments: list[Moment] = []
        self._rewards: list[float] = []
        self._seen: set[Hashable] = set()
        self._news_at = 0
        self._deadline = _PATIENCE * self._from.steps_left + self._settings.spare_steps if self._from else math.inf

    def step(self, action: Any) -> Step:
        plan, moment = self.plan, Moment.of(self, self._cells, action)
        self._moments.append(moment)
        self._rewards.append(points := self.play(action))
        if moment.state not in self._seen or points > 0:
            self._seen.add(moment.state)
            self._news_at = len(self._moments)
        has_arrived, is_late = (
            reported_success(self),
            len(self._moments) >= min(self._deadline, self._news_at + plan.stall_steps),
        )
        terminated = self.simulator.has_terminated or bool(has_arrived)
        if is_over := terminated or self.done or is_late:
            self.reports.append(self._outcome(has_arrived or plan.goal.is_success(self.score, terminated)))
        return Step(points / plan.reward_unit, terminated, is_over and not terminated)

    def _outcome(self, succeeded: bool) -> Outcome:
        moments, controls = self._moments, self.conditions.controls
        outcome = Outcome(self._from and self._from._replace(state=None), succeeded)  # type: ignore[arg-type]
        if self.preprocessor.goal:
            outcome = outcome._replace(whole=examples_of(moments, controls.noop))
        if not succeeded:
            tried = as_actions(controls.from_agent(each.action) for each in moments[: self._news_at])
            return outcome if self._from else outcome._replace(attempt=Attempt(self._seed, tried))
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
        return PolicyEnv(self._task.spec.conditions, self._task.spec.preprocessor)

    def search(
        self, attempt: Attempt, guide: bytes | None, goal: Conditions, most_frames: int
    ) -> tuple[Finding | None, int]:
        """Begins that search, or goes on with it. Returns what it found if it is over, and the frames just used."""
        under_way, self._search = self._search, None
        if under_way and under_way[0] == attempt:
            search, before = under_way[1], under_way[1].frames
        else:
            search, before = LayoutSearch(self._task, self._env, attempt, guide, goal, most_frames), 0
        while not (finding := search.advance()):
            if search.frames - before >= _FRAMES_A_TASK:
                self._search = attempt, search
                break
        return finding, search.frames - before

    def replay(self, seed: int, actions: Actions) -> Solution:
        return record(self._env, self._task.make_cells(self._env.simulator), seed, actions)

    def judge_luck(self, seed: int, actions: Sequence[Action], goal: Conditions) -> tuple[bool, int]:
        simulator = self._env.simulator
        before = simulator.frames
        verdict, frames = is_lucky(simulator, seed, actions, goal), simulator.frames - before
        simulator.frames = before  # a search may be counting them
        return verdict, frames

    def evaluate(self, saved_policy: bytes, seeds: Sequence[int]) -> list[EpisodeResult]:
        policy = Policy.load(saved_policy)
        if not self._evaluator or self._evaluator.policy.spec.gym_conditions != policy.spec.gym_conditions:
            self._evaluator = Evaluator(saved_policy)
        self._evaluator.policy = policy
        return self._evaluator.evaluate_together(seeds)
