"""The backward algorithm's episodes. They start part of the way along a demonstration, and end once they are lost."""

import math
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from goexplore.cells.base import DYING, Cells
from goexplore.policies.policy import PolicySpec
from goexplore.training.collector import Step, TrainEnv
from robustify.aim import Aim
from robustify.curriculum import Stage, StageOutcome, Start
from robustify.demo import Course
from robustify.progress import Tracker, identify
from robustify.rewards import RewardFunction
from robustify.settings import BackwardSettings

_PATIENCE = 1.5  # An episode may take this many steps for each of the demonstration's.
_RUNNING_ON = 0.5  # This is the chance that an episode goes on into the next stage, if that is home.


class BackwardPlan(NamedTuple):
    """What the environments are told before each rollout."""

    stages: dict[int, Stage]
    courses: dict[int, Course]  # by demonstration
    starts: list[Start]  # to draw from
    reward: RewardFunction
    aim: Aim  # of an episode from reset
    worth: float = 1  # `backward_share` is multiplied by this.
    stall_steps: float = math.inf  # `solve` ends such an episode once it has met nothing new for this long.
    novelty_weight: float = 0  # `solve` pays for what a step shows for the first time in its episode.


@dataclass
class BackwardEpisode:
    stage: int
    goal: int  # of that stage
    course: Course
    tracker: Tracker
    lives: int
    start: int | None  # Its outcome in this stage counts for this step, if for any.
    steps: int = 0
    deadline: float = 0  # in those steps
    due_at: int = 0  # the demonstration's step that the deadline is for
    has_failed: bool = False


class BackwardEnv(TrainEnv):
    """With method=paper a death does not end an episode, falling behind is terminal, and a success is a truncation."""

    plan: BackwardPlan
    episode: BackwardEpisode | None = None  # A plain episode, from reset, follows no demonstration.

    def __init__(self, spec: PolicySpec, settings: BackwardSettings, number: int, seed: int) -> None:
        super().__init__(spec, seed, lambda points: self.plan.reward(points), None)
        self._settings = settings
        self._cells: Cells | None = None  # that mark progress
        self._number = number

    def reset(self) -> None:
        starts = self.plan.starts
        # The first environments play only plain episodes, and one may do so part of the time.
        plain_envs = self._settings.num_envs * (1 - self._settings.backward_share * self.plan.worth)
        if starts and self.rng.random() >= plain_envs - self._number:
            self.start(starts[self.rng.integers(len(starts))])
        else:
            self.episode = None
            super().reset()

    def start(self, start: Start) -> BackwardEpisode:
        if start.state:
            self.set_state(start.state)
            self.simulator.reseed(next(self._seeds))  # Otherwise the demonstration's luck would be the policy's.
        else:
            super().reset()
        episode = self._begin(start.stage, copy(start.tracker), start.step)
        if not start.state and episode.course.par:  # The demonstration does not say how long another start takes.
            episode.deadline = math.inf
        if start.state and start.step and not self._settings.is_paper:
            # After 0 to 30 frames of no-ops, a game's steps may begin at any frame of the demonstration's.
            self.late_frames = int(self.rng.integers(self.simulator.actions_a_step))
        return episode

    def step(self, action: Any) -> Step:
        if not (episode := self.episode):
            return super().step(action)
        course = episode.course
        tracker = episode.tracker
        points, progress, has_died = self._play_and_track(episode, action)

        is_late = episode.steps >= episode.deadline
        is_over = has_died or self.done or is_late
        if course.par:
            is_finished = is_over and not has_died and self.has_reached(self.plan.aim._replace(par=course.par))
        else:
            is_finished = tracker.furthest >= course.progress[-1]
        episode.has_failed = is_over and not is_finished
        moves_on = not is_over and episode.goal < course.length and tracker.furthest >= course.progress[episode.goal]
        reward = self.plan.reward(points, progress, is_finished or moves_on, episode.has_failed)
        if episode.start is not None and (is_over or is_finished or moves_on):
            furthest = course.step_at(tracker.furthest)
            self.reports.append(StageOutcome(episode.stage, episode.start, not episode.has_failed, furthest))

        if is_over or is_finished:
            # Were running out of time terminal, giving up would pay wherever steps cost points.
            is_terminal = episode.has_failed and is_late if self._settings.is_paper else is_finished and not course.par
            terminated = is_terminal or has_died or self.simulator.has_terminated
            return Step(reward, terminated, truncated=not terminated)
        return Step(reward, truncated=moves_on and not self._enter_next_stage(episode))

    def has_reached(self, aim: Aim) -> bool:
        """A success that the environment reported at any step counts, unless the user has given a score."""
        return (self.has_arrived and aim.rule.given is None) or aim.is_reached(self.ending())

    def _play_and_track(self, episode: BackwardEpisode, action: Any) -> tuple[float, int, bool]:
        """Returns the points that count, the progress made, and whether a death has ended the episode."""
        route = episode.course.route
        tracker = episode.tracker
        points = self.play(action)
        episode.steps += 1
        cell = identify(self._cells, self.simulator)
        may_die = self._settings.is_paper or route.segments[tracker.segment].costs_a_life
        has_died = (cell is DYING or self.simulator.lives < episode.lives) and not may_die
        episode.lives = self.simulator.lives
        if tracker.is_distraction(route, points):
            points = 0
        furthest = tracker.furthest
        progress = tracker.follow(route, cell, points)
        # A game may stand still for a while after any reward.
        if tracker.furthest > furthest or (points > 0 and route.has_cells and not episode.course.par):
            self._allow_time(episode, episode.course.step_at(tracker.furthest))
        return points, progress, has_died

    def _begin(self, number: int, tracker: Tracker, start: int | None = None) -> BackwardEpisode:
        stage = self.plan.stages[number]
        course = self.plan.courses[stage.demo]
        self.episode = BackwardEpisode(number, stage.goal, course, tracker, self.simulator.lives, start)
        self._allow_time(self.episode, max(course.step_at(tracker.progress), start or 0))
        return self.episode

    def _here(self, episode: BackwardEpisode) -> Start:
        return Start(episode.stage, self.get_state(), copy(episode.tracker))

    def _enter_next_stage(self, episode: BackwardEpisode) -> bool:
        """Report the arrival, and say whether to play on."""
        episode.stage += 1
        stage = self.plan.stages[episode.stage]
        episode.start = stage.first
        episode.goal = stage.goal
        self.reports.append(self._here(episode))
        return stage.is_home and self.rng.random() < _RUNNING_ON

    def _allow_time(self, episode: BackwardEpisode, step: int) -> None:
        """For one who is at this step: as long as the demonstration takes to come further, and then some.

        The paper keeps to the demonstration's clock instead, so there a delay is never made good.
        """
        segment = episode.course.route.segments[episode.tracker.segment]
        steps_left = segment.last - step
        if not self._settings.is_paper:
            allowed = _PATIENCE * min(steps_left, segment.longest_gap) + self._settings.spare_steps
            episode.deadline = max(episode.deadline, episode.steps + allowed)
        elif episode.steps:
            episode.deadline += segment.last - episode.due_at
        else:
            episode.deadline = steps_left + self._settings.spare_steps
        episode.due_at = segment.last
