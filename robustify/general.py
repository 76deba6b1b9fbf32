"""The backward algorithm outside Atari. A demonstration is one stage, whose observations are its landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from goexplore.cells.numbering import cell_number, observations_to_count
from goexplore.envs.general import General
from goexplore.policies.acting import Step
from goexplore.policies.policy import PolicySpec
from goexplore.policies.senses import Array
from robustify.course import Course, reward_unit
from robustify.curriculum import Outcome, Plan, Report
from robustify.settings import RobustifySettings

_LONGEST_SKIP = 6  # steps. Further on, a place that looks the same may well be another.
_TRAINING_SEEDS = (2**31, 2**32)  # far from those of evaluations


@dataclass
class Episode:
    stage: int
    judges: int | None  # the start point, while it is still there
    score: float
    steps_left: float
    held_action: Any
    furthest: int  # the last of the demonstration's steps whose observation it has matched


class GeneralGame:
    view: Array
    last_action: Any
    _episode: Episode

    def __init__(self, spec: PolicySpec, courses: Sequence[Course], settings: RobustifySettings) -> None:
        assert spec.conditions is not None
        self._senses, self._conditions, self._courses, self._settings = spec.senses, spec.conditions, courses, settings
        self.simulator, self._cells = General(spec.conditions.recipe), observations_to_count(spec.senses.parts)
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
        [self.view], [self.last_action] = course.views(step, self._senses.view_shape[0]), course.last_actions(step)
        is_whole_game = at == 0 and self._conditions.new_seeds
        if is_whole_game:
            simulator.reset(seed)
            self.view = self._senses.first_view(self._senses.glance_at(simulator))
        else:
            simulator.restore(course.snapshots[at])
            simulator.reseed(seed)  # or the demonstration's luck would be the policy's
        self._episode = Episode(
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
        return Step(reward, ended, cut_short=ended and not simulator.has_terminated)


def _headway(ahead: Array, glance: Array) -> int:
    """The steps to the first of these that is the same. Real numbers all but never are, and earn no headway."""
    seen = glance.tobytes()
    return next((steps for steps, each in enumerate(ahead[:_LONGEST_SKIP], start=1) if each.tobytes() == seen), 0)


def _nearest(glances: Array, glance: Array) -> int:
    return int(np.abs(glances - glance.astype(np.float32)).reshape(len(glances), -1).sum(axis=1).argmin())
