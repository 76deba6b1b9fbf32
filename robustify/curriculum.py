"""Where episodes start (Salimans and Chen, 2018): near a demonstration's end, and further from it as they succeed.

A demonstration may be cut into stages. Each has a window of start points of its own, so all are learnt at once.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean, mode
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from goexplore.policies.env import EnvState
from robustify.progress import Tracker
from robustify.settings import BackwardSettings

_LATER_SHARE = 0.2  # This share of a stage's episodes start anywhere up to its goal, so that nothing is forgotten.
_ARRIVALS_KEPT = 32  # for each stage
_LEAST_NEED = 0.1  # A mastered stage is drawn with this weight.


class Start(NamedTuple):
    """A state from which an episode can start."""

    stage: int
    state: EnvState | None  # None means a reset on a new seed.
    tracker: Tracker
    step: int | None = None  # The episode's outcome counts for this step of the demonstration, if for any.


class StageOutcome(NamedTuple):
    stage: int
    start: int  # the step from which the episode began
    succeeded: bool
    step: int = 0  # the furthest that it matched


class Stage(BaseModel):
    """All of its places are steps of its demonstration."""

    demo: int
    first: int
    goal: int
    start: int  # The window begins here. It moves back from near the goal to `first`.
    earliest: int | None = None  # the furthest back that the window has been
    rates: dict[int, float] = {}  # the latest rate of success from each start point
    pending: list[tuple[int, bool]] = []  # outcomes that are not in `rates` yet
    success_rate: float | None = None  # from the window
    failures: Counter[int] = Counter()  # by step
    setbacks: int = 0  # episodes since the stage last got anywhere

    @property
    def is_home(self) -> bool:
        return self.start == self.first

    @property
    def mastery(self) -> float:
        return (self.success_rate or 0) if self.is_home else 0


def start_points(first: int, goal: int, most: int) -> range:
    """They are evenly spaced. If `most` is 0, every step is one."""
    return range(first, goal, math.ceil((goal - first) / most) if most else 1)


def new_stage(demo: int, first: int, goal: int, settings: BackwardSettings) -> Stage:
    """Its window ends at its goal."""
    window = start_points(first, goal, settings.start_points)[-settings.window :]
    return Stage(demo=demo, first=first, goal=goal, start=window[0])


def last_start_point(rates: dict[int, float], needed: float) -> float:
    """The first at which the success rates, summed from the beginning, reach what is needed."""
    for step in sorted(rates):
        needed -= rates[step]
        if needed < 1e-9:
            return step
    return math.inf


class Curriculum:
    def __init__(self, stages: dict[int, Stage], settings: BackwardSettings, frontier: float = 0) -> None:
        """A stage is trained only while fewer failures than `frontier` are expected before it. 0 trains all."""
        self.stages = stages
        self._settings = settings
        self._frontier = frontier or math.inf
        self._arrivals = defaultdict[int, list[Start]](list)

    def needs(self) -> dict[int, float]:
        """The rate of failure of each stage that is trained. No whole episode would get to the others."""
        failures = defaultdict[int, float](float)
        needs = {}
        for number, stage in self.stages.items():
            if failures[stage.demo] < self._frontier:
                needs[number] = 1 - stage.mastery
            failures[stage.demo] += 1 - stage.mastery
        return needs

    def draw(self, count: int, rng: np.random.Generator) -> list[tuple[int, int, Start | None]]:
        """Each is a stage, a step, and perhaps a state in which the policy itself came to that step.

        Effort goes to the stages that fail. The paper shares it equally.
        """
        if not (needs := self.needs()):
            return []
        weights = np.array([1 if self._settings.is_paper else need + _LEAST_NEED for need in needs.values()])
        numbers = rng.choice(list(needs), count, p=weights / weights.sum()).tolist()
        return [self._draw_in(number, rng) for number in numbers]

    def record(self, reports: Iterable[object]) -> None:
        for report in reports:
            if isinstance(report, Start):
                self._keep(report)
            elif isinstance(report, StageOutcome) and (stage := self.stages.get(report.stage)):
                stage.pending.append((report.start, report.succeeded))
                if not report.succeeded:
                    stage.failures[report.step] += 1
        for stage in self.stages.values():
            self._move(stage)

    def _points(self, stage: Stage) -> tuple[range, int]:
        """All of its start points, and the index of its window's first."""
        points = start_points(stage.first, stage.goal, self._settings.start_points)
        return points, min(bisect_left(points, stage.start), len(points) - 1)

    def _draw_in(self, number: int, rng: np.random.Generator) -> tuple[int, int, Start | None]:
        stage = self.stages[number]
        if stage.is_home and rng.random() < self._settings.arrival_share:
            arrivals = self._arrivals.get(number)
            return number, stage.first, arrivals[int(rng.integers(len(arrivals)))] if arrivals else None
        points, at = self._points(stage)
        offered = points[at:] if rng.random() < _LATER_SHARE else points[at : at + self._settings.window]
        return number, offered[rng.integers(len(offered))], None

    def _move(self, stage: Stage) -> None:
        """An outcome counts for the step that it began from, so one from an earlier window cannot move this one."""
        settings = self._settings
        width = settings.window
        points, at = self._points(stage)
        from_window = [won for step, won in stage.pending if step in points[at : at + width]]
        if len(from_window) < settings.move_after:
            return
        stage.success_rate = fmean(from_window)
        if stage.is_home and not stage.rates:  # A trained policy begins so, and most of its episodes at one step.
            stage.rates = dict.fromkeys(points, stage.success_rate)
        for point in {step for step, _ in stage.pending}:
            stage.rates[point] = fmean(won for step, won in stage.pending if step == point)
        stage.pending = []

        last = min(bisect_left(points, last_start_point(stage.rates, settings.move_threshold * width)), len(points) - 1)
        earliest = stage.start if stage.earliest is None else stage.earliest
        stage.start = points[min(max(last + 1 - width, at - width, 0), at + width)]
        stage.earliest = min(earliest, stage.start)
        is_well = stage.start < earliest or stage.mastery >= settings.move_threshold
        stage.setbacks = 0 if is_well else stage.setbacks + len(from_window)

    def _keep(self, arrival: Start) -> None:
        """The oldest with the commonest score makes way. Arrivals descend from arrivals, so one score would take over.

        A screen shows the score, and a network that meets only one there takes it for a sign of where it is.
        """
        kept = self._arrivals[arrival.stage]
        kept.append(arrival)
        if len(kept) > _ARRIVALS_KEPT:
            scores = [each.state and each.state.score for each in kept]
            del kept[scores.index(mode(scores))]
