"""Training episodes. They have sticky actions, follow a course, and end as soon as they are lost.

The next one then often takes up from there: a little before the failure, or after it, with a life fewer.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from goexplore.cells.base import DYING
from goexplore.cells.catalogue import cell_number, cells_to_count, observations_to_count
from goexplore.envs.atari import MOST_OPENING_NOOPS, NOOP, Atari, sticky_frames
from goexplore.envs.gym import GymSimulator
from goexplore.envs.simulator import Bytes
from goexplore.policies.policy import PolicySpec
from goexplore.policies.preprocessing import Array
from goexplore.training.collector import Step
from robustify.curriculum import Outcome, Plan, Report, SavedStart, Start
from robustify.demos.prepared import PreparedDemo, reward_unit
from robustify.progress import Position
from robustify.settings import RobustifySettings

_RACE_MARGIN = 0.1  # a race is won by finishing within this share of the demonstration's score
_MARK_EVERY, _MARKS_KEPT = 12, 4  # steps; so a retry goes back up to 48
_RUNNING_ON = 0.5  # the chance that an episode goes on into the next stage, if that is home
_LONGEST_DEATH, _LONGEST_IDLE = 100, 32  # steps

_LONGEST_SKIP = 6  # steps. Further on, a place that looks the same may well be another.
_TRAINING_SEEDS = (2**31, 2**32)  # far from those of evaluations


@dataclass
class Episode:
    stage: int
    position: Position
    held_action: int  # the one that a sticky frame repeats
    lives: int
    is_judged: bool = False  # its outcome in this stage is reported
    steps: int = 0
    steps_left: float = 0
    trail: list[SavedStart] = field(default_factory=list)


class Paused(NamedTuple):
    episode: Episode
    snapshot: bytes
    view: Bytes
    last_action: int


class BackwardGame:
    view: Bytes
    last_action: int

    def __init__(self, spec: PolicySpec, courses: Sequence[PreparedDemo], settings: RobustifySettings) -> None:
        self._senses, self._courses, self._settings = spec.senses, courses, settings
        self.simulator, self._landmarks = Atari(spec.env), courses[0].landmarks
        self._cells = cells_to_count(spec.env, settings.knowledge, self.simulator)
        self._reward_unit = reward_unit(courses)
        self._races = [course.is_race for course in courses]

    @property
    def stage(self) -> int:
        return self._episode.stage

    @property
    def score(self) -> float:
        return self._episode.position.score

    def take_up(self, paused: Paused | None, plan: Plan, rng: np.random.Generator) -> None:
        self._plan, self._rng = plan, rng
        self._reports: list[Report] = []
        self._has_failed = self._is_over = False
        self.simulator.frames = 0
        if paused is None:
            self.begin()
        else:
            self._episode, snapshot, self.view, self.last_action = paused
            self.simulator.restore(snapshot)

    def put_away(self) -> tuple[Paused, list[Report], int]:
        paused = Paused(self._episode, self.simulator.snapshot(), self.view, self.last_action)
        return paused, self._reports, self.simulator.frames

    def begin(self) -> None:
        if not (self._has_failed and self._take_up_failure()):
            self._start(self._plan.starts[self._rng.integers(len(self._plan.starts))])

    def cell(self) -> int:
        return cell_number(self._cells.identify(self.simulator))

    def step(self, action: int) -> Step:
        settings, episode = self._settings, self._episode
        stage, position = self._plan.stages[episode.stage], episode.position
        course = self._courses[stage.course]
        if episode.steps % _MARK_EVERY == 0 and settings.retry_share:
            episode.trail = [*episode.trail, self._mark()][-_MARKS_KEPT:]
        episode.steps += 1
        episode.steps_left -= 1

        points = self._play(action)
        place, lives, furthest = self._landmarks.read(self.simulator), self.simulator.lives, position.furthest
        has_died = (place is DYING or lives < episode.lives) and not course.legs[position.leg].costs_a_life
        episode.lives = lives
        if points > 0 and position.is_lure(course, points):
            position.score, points = position.score + points, 0
        headway = position.follow(course, place, points)
        if position.furthest > furthest or (points > 0 and course.has_landmarks):
            self._allow_time()
        reward = min(max(points / self._reward_unit, -1), 1) + settings.headway_reward * headway * course.has_landmarks

        if self._races[stage.course]:
            has_passed = self._is_over and position.score >= course.rewards.sum() * (1 + _RACE_MARGIN)
            reward += 2 * has_passed  # or giving up early would lose fewest points
        else:
            has_passed = position.furthest >= course.progress[stage.goal]
        is_finished = has_passed and stage.goal == course.length
        self._has_failed = not is_finished and (has_died or self._is_over or episode.steps_left <= 0)
        reward += settings.stage_reward * (has_passed and not self._has_failed)
        if episode.is_judged and (has_passed or self._has_failed):
            self._reports.append(Outcome(episode.stage, not self._has_failed, course.step_at(position.furthest)))
        if self._has_failed or is_finished:
            return Step(reward - settings.failure_penalty * self._has_failed, ended=True)
        is_cut = has_passed and not self._enter_next_stage()
        return Step(reward, ended=is_cut, truncated=is_cut)

    def _start(self, start: Start) -> None:
        if isinstance(start.at, SavedStart):
            self._return_to(start.at)
        else:
            course, step = self._courses[self._plan.stages[start.stage].course], np.array([start.at])
            [view], [last_action] = course.views(step, self._senses.stack_shape[0]), course.last_actions(step)
            position = Position.at(course, start.at)
            self._return_to(SavedStart(start.stage, course.snapshots[start.at], view, int(last_action), position))
            self._allow_time(at_most=course.legs[position.leg].last - start.at)
            if start.at == 0:
                self._episode.position.score += sum(
                    map(self._play, [NOOP] * self._rng.integers(MOST_OPENING_NOOPS + 1))
                )
                self.view = self._senses.first_view(self.view[-1])
        self._episode.is_judged = start.is_judged

    def _take_up_failure(self) -> bool:
        """Waiting out a death takes many frames, so that is left until deaths are rare."""
        settings, draw = self._settings, self._rng.random()
        if draw < settings.retry_share:
            self._retry()
            return True
        recovery_share = settings.recovery_share * self._plan.stages[self.stage].mastery
        return draw < settings.retry_share + recovery_share and self._recover()

    def _retry(self) -> None:
        """Frames then go to the places where the policy fails, in states that it really comes to."""
        trail = self._episode.trail
        chosen = self._rng.integers(max(len(trail) - 1, 1))  # the last mark may already be doomed
        self._return_to(trail[chosen])
        if self._rng.random() < self._settings.idle_share and not self._idle():
            self._return_to(trail[chosen])
        self._episode.trail = trail[:chosen]

    def _idle(self) -> bool:
        """Stand for a while, to meet a hazard at another moment. Says whether that left the player where it was."""
        place = self._landmarks.read(self.simulator)
        steps = 0 if place in (None, DYING) else self._rng.integers(1, _LONGEST_IDLE)
        return all(not self._play(NOOP) and self._landmarks.read(self.simulator) == place for _ in range(steps))

    def _recover(self) -> bool:
        """Play on, as an evaluation does. No demonstration shows the way on from a death or a wrong turn."""
        for _ in range(_LONGEST_DEATH):
            if self._is_over or not self._landmarks or self._landmarks.read(self.simulator) not in (None, DYING):
                break
            self._play(NOOP)
        if self._is_over:
            return False
        failed = self._episode
        failed.position.is_adrift = True
        self._episode = Episode(failed.stage, failed.position, failed.held_action, self.simulator.lives)
        self._allow_time()
        return True

    def _return_to(self, mark: SavedStart) -> None:
        self.simulator.restore(mark.snapshot)
        self.view, self.last_action, self._is_over = mark.view, mark.last_action, False
        self._episode = Episode(mark.stage, copy(mark.position), mark.last_action, self.simulator.lives)
        self._allow_time()

    def _enter_next_stage(self) -> bool:
        """Report the arrival, and say whether to play on."""
        episode = self._episode
        episode.stage += 1
        episode.is_judged = self._plan.stages[episode.stage].is_home
        self._reports.append(self._mark())
        return episode.is_judged and self._rng.random() < _RUNNING_ON

    def _mark(self) -> SavedStart:
        episode = self._episode
        return SavedStart(episode.stage, self.simulator.snapshot(), self.view, self.last_action, copy(episode.position))

    def _play(self, action: int) -> float:
        frames = sticky_frames(self._episode.held_action, action, self._rng)
        points, self._is_over = self.simulator.play_frames(frames)
        self.view = self._senses.next_view(self.view, self._senses.glance_at(self.simulator))
        self._episode.held_action, self.last_action = frames[-1], action
        return points

    def _allow_time(self, at_most: float = np.inf) -> None:
        """As long as the demonstration ever takes in this leg to make some progress, and then some."""
        episode, settings = self._episode, self._settings
        leg = self._courses[self._plan.stages[episode.stage].course].legs[episode.position.leg]
        episode.steps_left = min(leg.longest_lull, at_most) * settings.patience + settings.spare_steps


@dataclass
class GymEpisode:
    stage: int
    judges: int | None  # the start point, while it is still there
    score: float
    steps_left: float
    held_action: Any
    furthest: int  # the last of the demonstration's steps whose observation it has matched


class GeneralGame:
    view: Array
    last_action: Any
    _episode: GymEpisode

    def __init__(self, spec: PolicySpec, courses: Sequence[PreparedDemo], settings: RobustifySettings) -> None:
        assert spec.conditions is not None
        self._senses, self._conditions, self._courses, self._settings = spec.senses, spec.conditions, courses, settings
        self.simulator, self._cells = GymSimulator(spec.conditions.recipe), observations_to_count(spec.senses.parts)
        self._reward_unit = reward_unit(courses)

    @property
    def stage(self) -> int:
        return self._episode.stage

    @property
    def score(self) -> float:
        return self._episode.score

    def take_up(self, paused: Any, plan: Plan, rng: np.random.Generator) -> None:
        self._plan, self._rng, self.simulator.frames = plan, rng, 0
        self._reports: list[Report] = []
        if paused is None:
            self.begin()
        else:
            self._episode, snapshot, self.view, self.last_action = paused
            self.simulator.restore(snapshot)

    def put_away(self) -> tuple[Any, list[Report], int]:
        paused = self._episode, self.simulator.snapshot(), self.view, self.last_action
        return paused, self._reports, self.simulator.frames

    def begin(self) -> None:
        settings, simulator, seed = self._settings, self.simulator, int(self._rng.integers(*_TRAINING_SEEDS))
        number, at, is_judged = self._plan.starts[self._rng.integers(len(self._plan.starts))]
        assert isinstance(at, int), "with one stage, no episode arrives from another"
        course, step = self._courses[self._plan.stages[number].course], np.array([at])
        [self.view], [self.last_action] = course.views(step, self._senses.stack_shape[0]), course.last_actions(step)
        is_whole_game = at == 0 and self._conditions.new_seeds
        if is_whole_game:
            simulator.reset(seed)
            self.view = self._senses.first_view(self._senses.glance_at(simulator))
        else:
            simulator.restore(course.snapshots[at])
            simulator.reseed(seed)  # or the demonstration's luck would be the policy's
        self._episode = GymEpisode(
            stage=number,
            judges=self._plan.stages[number].start if is_judged else None,
            score=float(course.rewards[:at].sum()),
            steps_left=np.inf if is_whole_game else (course.length - at) * settings.patience + settings.spare_steps,
            held_action=self.last_action if at else None,
            furthest=at,
        )

    def cell(self) -> int:
        return cell_number(self._cells.identify(self.simulator))

    def step(self, action: Any) -> Step:
        simulator, conditions, episode = self.simulator, self._conditions, self._episode
        stage = self._plan.stages[episode.stage]
        episode.held_action = conditions.disturb(action, episode.held_action, self._rng)
        points, is_over = simulator.step(conditions.controls.from_agent(episode.held_action))
        self.view, self.last_action = self._senses.next_view(self.view, self._senses.glance_at(simulator)), action
        episode.score, episode.steps_left = episode.score + points, episode.steps_left - 1
        glances = self._courses[stage.course].glances
        headway = _headway(glances[episode.furthest + 1 :], self.view[-1])
        episode.furthest += headway
        ended = is_over or episode.steps_left <= 0
        if ended and episode.judges == stage.start:
            succeeded = conditions.is_success(episode.score, simulator.has_terminated)
            self._reports.append(Outcome(episode.stage, succeeded, _nearest(glances, self.view[-1])))
        reward = points / self._reward_unit + self._settings.headway_reward * headway
        return Step(reward, ended, truncated=ended and not simulator.has_terminated)


def _headway(ahead: Array, frame: Array) -> int:
    """The steps to the first of these that is the same. Real numbers all but never are, and earn no headway."""
    seen = frame.tobytes()
    return next((steps for steps, each in enumerate(ahead[:_LONGEST_SKIP], start=1) if each.tobytes() == seen), 0)


def _nearest(glances: Array, frame: Array) -> int:
    return int(np.abs(glances - frame.astype(np.float32)).reshape(len(glances), -1).sum(axis=1).argmin())
