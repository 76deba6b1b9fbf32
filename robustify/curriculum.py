"""The backward algorithm: episodes start near a goal, and further from it as they come to succeed.

A demonstration is cut into stages. Each has its own start point, so all are learnt at once.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from goexplore.envs.simulator import Bytes
from robustify.demos.prepared import PreparedDemo
from robustify.progress import Position
from robustify.settings import RobustifySettings

_LATER_SHARE = 0.2  # of a stage's episodes start past its window, so that nothing is forgotten
_MOST_MOVES_AT_ONCE, _STRIDES_A_STAGE = 4, 12
_ARRIVALS_KEPT = 32  # for each stage
_LEAST_NEED = 0.1


class SavedStart(NamedTuple):
    """A state that the policy came to, from which an episode can start."""

    stage: int
    snapshot: bytes
    view: Bytes
    last_action: int
    position: Position


class Start(NamedTuple):
    stage: int
    at: int | SavedStart  # a step of the demonstration, or an arrival from the stage before
    is_judged: bool


class Outcome(NamedTuple):
    stage: int
    succeeded: bool
    step: int = 0  # of the demonstration, at which it failed


Report = Outcome | SavedStart


class Stage(BaseModel):
    course: int
    first: int
    goal: int
    start: int  # moves back from the goal to `first`
    outcomes: list[bool] = []
    success_rate: float | None = None
    failures: Counter[int] = Counter()  # by step
    setbacks: int = 0  # episodes since enough of them last succeeded

    @property
    def is_home(self) -> bool:
        return self.start == self.first

    @property
    def mastery(self) -> float:
        return (self.success_rate or 0) if self.is_home else 0


class Plan(NamedTuple):
    stages: list[Stage]
    starts: list[Start]  # to draw from


def cut_into_stages(courses: Sequence[PreparedDemo], settings: RobustifySettings) -> list[Stage]:
    return [
        Stage(course=number, first=first, goal=goal, start=max(first, goal - settings.window))
        for number, course in enumerate(courses)
        for first, goal in pairwise([0, *course.stage_ends(settings.stage_steps)])
    ]


class Curriculum:
    def __init__(self, stages: list[Stage], settings: RobustifySettings) -> None:
        self.stages, self._settings = stages, settings
        self._arrivals: defaultdict[int, deque[SavedStart]] = defaultdict(lambda: deque(maxlen=_ARRIVALS_KEPT))

    @property
    def steps_left(self) -> int:
        return sum(stage.start - stage.first for stage in self.stages)

    def plan(self, count: int, rng: np.random.Generator) -> Plan:
        """Effort goes to the stages that fail."""
        needs = np.array([1 - stage.mastery + _LEAST_NEED for stage in self.stages])
        drawn = rng.choice(len(needs), count, p=needs / needs.sum()).tolist()
        return Plan(self.stages, [self._start_in(number, rng) for number in drawn])

    def record(self, reports: Iterable[Report]) -> None:
        settings = self._settings
        for report in reports:
            if isinstance(report, SavedStart):
                self._arrivals[report.stage].append(report)
                continue
            stage = self.stages[report.stage]
            stage.outcomes.append(report.succeeded)
            if not report.succeeded:
                stage.failures[report.step] += 1
            if len(stage.outcomes) >= settings.move_after:
                stage.success_rate, stage.outcomes = fmean(stage.outcomes), []
                moves = min(int(stage.success_rate / settings.move_threshold + 1e-9), _MOST_MOVES_AT_ONCE)
                stride = settings.move_steps or math.ceil((stage.goal - stage.first) / _STRIDES_A_STAGE)
                stage.start = max(stage.first, stage.start - moves * stride)
                stage.setbacks = 0 if moves else stage.setbacks + settings.move_after

    def _start_in(self, number: int, rng: np.random.Generator) -> Start:
        stage, arrivals = self.stages[number], self._arrivals[number]
        if stage.is_home and rng.random() < self._settings.arrival_share:
            return Start(number, arrivals[int(rng.integers(len(arrivals)))] if arrivals else stage.first, True)
        window_end = min(stage.start + self._settings.window, stage.goal)
        step = int(rng.integers(stage.start, stage.goal if rng.random() < _LATER_SHARE else window_end))
        return Start(number, step, step < window_end)
