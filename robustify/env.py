"""The backward algorithm's episodes. They start part of the way along a demonstration, and end once they are lost.

Later ones often take up from there: a little before the failure, or after it, with a life fewer.
"""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from goexplore.agents.sparse import LEG, PHASE, PHASES
from goexplore.cells.base import DYING, Cells
from goexplore.cells.catalogue import cells_to_count
from goexplore.policies.policy import PolicySpec
from goexplore.training.collector import Step, TrainEnv
from robustify.curriculum import Outcome, Plan, SavedStart, Stage, Start
from robustify.demos.prepared import PreparedDemo
from robustify.progress import ProgressCells, Tracker, identify
from robustify.rewards import RewardFunction

_SAVE_EVERY, _SAVES_KEPT = 12, 4  # steps; so a retry goes back up to 48
_RUNNING_ON = 0.5  # the chance that an episode goes on into the next stage, if that is home
_LONGEST_DEATH, _LONGEST_IDLE = 100, 32  # steps


class EnvFactory(NamedTuple):
    """What never changes in a job, and the environments that are made from it."""

    spec: PolicySpec
    demos: Sequence[PreparedDemo]
    tracking: ProgressCells
    reward: RewardFunction
    plain_envs: int = 0  # the first so many play whole episodes from reset

    def make(self, number: int, seed: int) -> TrainEnv:
        env_spec, preprocessor, settings, *_ = self.tracking
        counted = None
        if settings.counts_cells:
            counted = cells_to_count(env_spec, preprocessor.parts, settings.knowledge, settings.cells)
        if number < self.plain_envs:
            return TrainEnv(self.spec, seed, self.reward, counted)
        return BackwardEnv(self, seed, counted)


@dataclass
class Episode:
    stage: int
    tracker: Tracker
    lives: int
    start: int | None = None  # the step for which its outcome in this stage counts, if for any
    steps: int = 0
    deadline: float = 0  # in those steps
    due_at: int = 0  # the demonstration's step that the deadline is for
    trail: list[SavedStart] = field(default_factory=list)


class BackwardEnv(TrainEnv):
    """With method=paper a death does not end an episode, falling behind is terminal, and a success is a truncation."""

    plan: Plan
    episode: Episode
    _reward: RewardFunction

    def __init__(self, factory: EnvFactory, seed: int, counted: Cells | None) -> None:
        super().__init__(factory.spec, seed, factory.reward, counted)
        self._demos, self._depth = factory.demos, factory.spec.spaces.stack_shape[0]
        self._settings, self._cells = factory.tracking.settings, factory.tracking.make()
        self._clock, self._is_privileged = factory.tracking.clock, factory.spec.is_privileged
        self._is_paper, self._has_failed = self._settings.method == "paper", False
        self._last_failure: list[SavedStart] = []  # the trail that led to it

    def reset(self) -> None:
        """Waiting out a death takes many frames, so recoveries are left until deaths are rare."""
        settings, draw = self._settings, self.rng.random()
        if self._has_failed:
            self._last_failure = self.episode.trail
        if self._last_failure and draw < settings.retry_share:
            self._retry()
        elif not (
            self._has_failed
            and draw < settings.retry_share + settings.recovery_share * self._stage.mastery
            and self._recover()
        ):
            self.start(self.plan.starts[self.rng.integers(len(self.plan.starts))])

    def start(self, start: Start) -> None:
        demo = self._demos[self.plan.stages[start.stage].demo]
        if start.arrival:
            self._return_to(start.arrival)
        elif start.step == 0 and self.eval_config.new_seeds:
            super().reset()
            self._begin(start.stage, demo.tracker_at(0))
            if demo.par:  # the demonstration does not say how long another start should take
                self.episode.deadline = math.inf
        else:
            step = max(start.step, self.eval_config.opening or 0)
            at = SavedStart(start.stage, demo.state_at(step, self._depth), demo.tracker_at(step))
            self._return_to(at, start.step)
            # After 0 to 30 frames of no-ops, an episode's steps may begin at any frame of a demonstration's.
            if not self._is_paper and step:
                self.late_frames = int(self.rng.integers(self.simulator.actions_a_step))
        # Setting the clock may doom one who starts beside a hazard, so such an episode moves no start point.
        is_shifted = self._clock and self.rng.random() < self._settings.idle_share and self._shift_clock()
        self.episode.start = None if is_shifted else start.step

    def step(self, action: Any) -> Step:
        episode, stage, simulator = self.episode, self._stage, self.simulator
        demo, tracker = self._demos[stage.demo], episode.tracker
        if episode.steps % _SAVE_EVERY == 0 and self._settings.retry_share:
            episode.trail = [*episode.trail, self._save()][-_SAVES_KEPT:]
        episode.steps += 1

        points = self.play(action)
        cell, lives, furthest = identify(self._cells, simulator), simulator.lives, tracker.furthest
        may_die = self._is_paper or demo.route.segments[tracker.segment].costs_a_life
        has_died, episode.lives = (cell is DYING or lives < episode.lives) and not may_die, lives
        wanted_points = 0 if tracker.is_distraction(demo.route, points) else points
        progress = tracker.follow(demo.route, cell, wanted_points)
        self._tell()
        # A game may stand still for a while after any reward.
        if tracker.furthest > furthest or (wanted_points > 0 and demo.route.has_cells and not demo.par):
            self._allow_time(demo.step_at(tracker.furthest))

        is_late = episode.steps >= episode.deadline
        is_over = has_died or self.done or is_late
        if demo.par:
            is_finished = is_over and not has_died and demo.par.is_met(self.score, simulator.has_terminated)
        else:
            is_finished = tracker.furthest >= demo.progress[-1]
        self._has_failed = is_over and not is_finished
        moves_on = not is_over and stage.goal < demo.length and tracker.furthest >= demo.progress[stage.goal]
        reward = self._reward(wanted_points, progress, is_finished or moves_on, self._has_failed)
        if episode.start is not None and (is_over or is_finished or moves_on):
            self.reports.append(
                Outcome(episode.stage, episode.start, not self._has_failed, demo.step_at(tracker.furthest))
            )

        if is_over or is_finished:
            # Were running out of time terminal, giving up would pay wherever steps cost points.
            is_terminal = self._has_failed and is_late if self._is_paper else is_finished and not demo.par
            terminated = is_terminal or has_died or simulator.has_terminated
            return Step(reward, terminated, truncated=not terminated)
        return Step(reward, truncated=moves_on and not self._enter_next_stage())

    @property
    def _stage(self) -> Stage:
        return self.plan.stages[self.episode.stage]

    def _enter_next_stage(self) -> bool:
        """Report the arrival, and say whether to play on."""
        self.episode.stage += 1
        self.episode.start = self._stage.first
        self.reports.append(self._save())
        return self._stage.is_home and self.rng.random() < _RUNNING_ON

    def _retry(self) -> None:
        """Frames then go to the places where the policy fails, in states that it really comes to."""
        trail = self._last_failure
        chosen = self.rng.integers(max(len(trail) - 1, 1))  # the last may already be doomed
        self._return_to(trail[chosen])
        if self.rng.random() < self._settings.idle_share:
            # Some hazards keep a time of their own, so half of these stand still even where there is a clock to set.
            is_shifted = self.rng.random() < 0.5 and self._shift_clock()
            if not is_shifted and not self._idle():
                self._return_to(trail[chosen])
        self.episode.trail = trail[:chosen]

    def _shift_clock(self) -> bool:
        """Meet a hazard at another moment, for no frames. Says whether there is a clock to set."""
        if self._clock:
            self._clock.set_phase(self.simulator, int(self.rng.integers(PHASES)))
            self._tell()
        return bool(self._clock)

    def _tell(self) -> None:
        """Put the privileged information in the latest frame."""
        if self._is_privileged:
            frames, segments = self.obs.frames.copy(), self._demos[self._stage.demo].route.segments
            frames[-1, PHASE] = self._clock.phase(self.simulator) if self._clock else 0
            frames[-1, LEG] = segments[self.episode.tracker.segment].leg
            self.obs = self.obs._replace(frames=frames)

    def _idle(self) -> bool:
        """Stand for a while, to meet a hazard at another moment. Says whether that left the player where it was."""
        cell, noop = identify(self._cells, self.simulator), self.eval_config.controls.noop
        steps = 0 if cell in (None, DYING) else self.rng.integers(1, _LONGEST_IDLE)
        return all(
            not (self.play(noop) or self.done) and identify(self._cells, self.simulator) == cell for _ in range(steps)
        )

    def _recover(self) -> bool:
        """Play on, as an evaluation does. No demonstration shows the way on from a death or a wrong turn."""
        has_died = self.episode.steps < self.episode.deadline
        for _ in range(_LONGEST_DEATH if self._cells else 0):
            if self.done or identify(self._cells, self.simulator) not in (None, DYING):
                break
            self.play(self.eval_config.controls.noop)
        self.episode.tracker.is_adrift = True
        self._begin(self.episode.stage, self.episode.tracker)
        if has_died and not self.done:  # it is another way into the stage, and one that need not be waited for again
            self.reports.append(self._save())
        return not self.done

    def _save(self) -> SavedStart:
        return SavedStart(self.episode.stage, self.get_state(), copy(self.episode.tracker))

    def _return_to(self, saved: SavedStart, step: int | None = None) -> None:
        self.set_state(saved.state)
        self.simulator.reseed(next(self._seeds))  # or the demonstration's luck would be the policy's
        self._begin(saved.stage, copy(saved.tracker), step)

    def _begin(self, stage: int, tracker: Tracker, step: int | None = None) -> None:
        self.episode = Episode(stage, tracker, self.simulator.lives)
        self._tell()
        self._allow_time(self._demos[self._stage.demo].step_at(tracker.progress) if step is None else step)

    def _allow_time(self, step: int) -> None:
        """For one who is at this step: as long as the demonstration takes to make some progress, and then some.

        The paper keeps to the demonstration's clock instead, so there a delay is never made good.
        """
        episode, settings = self.episode, self._settings
        segment = self._demos[self._stage.demo].route.segments[episode.tracker.segment]
        steps = min(segment.last - step, math.inf if self._is_paper else segment.longest_gap) * settings.patience
        if self._is_paper and episode.steps:
            episode.deadline += (segment.last - episode.due_at) * settings.patience
        else:
            episode.deadline = max(episode.deadline, episode.steps + steps + settings.spare_steps)
        episode.due_at = segment.last
