"""The backward algorithm (Salimans and Chen, 2018): episodes start near a goal, and further from it as they succeed.

A demonstration is cut into stages. Each has its own start point, so all are learnt at once.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean, mode
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from goexplore.policies.env import EnvState
from robustify.demos.prepared import PreparedDemo
from robustify.progress import Tracker
from robustify.settings import RobustifySettings

_LATER_SHARE = 0.2  # of a stage's episodes start anywhere up to its goal, so that nothing is forgotten
_MOST_MOVES_AT_ONCE, _MOVES_A_STAGE = 4, 12
_ARRIVALS_KEPT = 32  # for each stage
_LEAST_NEED = 0.1


class SavedStart(NamedTuple):
    """A state that the policy came to, from which an episode can start."""

    stage: int
    state: EnvState
    tracker: Tracker


class Start(NamedTuple):
    stage: int
    step: int  # of the demonstration
    arrival: SavedStart | None = None  # from the stage before, in place of the demonstration's own state


class Outcome(NamedTuple):
    stage: int
    start: int  # the step from which the episode began
    succeeded: bool
    step: int = 0  # the furthest that it matched


class Stage(BaseModel):
    demo: int
    first: int
    goal: int
    start: int  # the window's first step. It moves back from near the goal to `first`.
    earliest: int | None = None  # the furthest back that it has been
    rates: dict[int, float] = {}  # of success, as last seen, by the step from which episodes began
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


class Plan(NamedTuple):
    stages: list[Stage]
    starts: list[Start]  # to draw from


class _Window(NamedTuple):
    """In steps. Its success rates are kept for bins of `stride` steps, which are wide where a stage is very long."""

    stride: int
    width: int
    longest_move: int

    @classmethod
    def of(cls, length: int, settings: RobustifySettings) -> "_Window":
        longest_move = _MOST_MOVES_AT_ONCE * (settings.move_steps or math.ceil(length / _MOVES_A_STAGE))
        stride = 1 if settings.move_steps else math.ceil(longest_move / settings.window)
        return cls(stride, stride * settings.window, longest_move)


def cut_into_stages(demos: Sequence[PreparedDemo], settings: RobustifySettings) -> list[Stage]:
    return [
        Stage(demo=number, first=first, goal=goal, start=max(first, goal - _Window.of(goal - first, settings).width))
        for number, demo in enumerate(demos)
        for first, goal in pairwise([0, *demo.stage_ends(settings.stage_steps)])
    ]


def within_reach(stages: Sequence[Stage], frontier: float) -> NDArray[np.bool_]:
    """Those before which fewer failures are expected than `frontier`. No whole episode would get to the others."""
    failures, found = defaultdict[int, float](float), []
    for stage in stages:
        found.append(failures[stage.demo] < (frontier or math.inf))
        failures[stage.demo] += 1 - stage.mastery
    return np.array(found)


def last_bin(rates: dict[int, float], needed: float) -> int | None:
    """The first at which the success rates, summed from the beginning, reach what is needed."""
    for step in sorted(rates):
        needed -= rates[step]
        if needed < 1e-9:
            return step
    return None


class Curriculum:
    def __init__(self, stages: list[Stage], settings: RobustifySettings) -> None:
        self.stages, self._settings = stages, settings
        self._windows = [_Window.of(stage.goal - stage.first, settings) for stage in stages]
        self._arrivals = defaultdict[int, list[SavedStart]](list)

    @property
    def steps_left(self) -> int:
        return sum(stage.start - stage.first for stage in self.stages)

    @property
    def starts_from_reset(self) -> bool:
        return any(stage.start == 0 for stage in self.stages)

    @property
    def failure_rate(self) -> float:
        """The mean over the stages that are trained."""
        failures = np.array([1 - stage.mastery for stage in self.stages])
        return float(failures[within_reach(self.stages, self._settings.frontier)].mean())

    def plan(self, count: int, rng: np.random.Generator) -> Plan:
        """Effort goes to the stages that fail. The paper shares it equally."""
        is_paper = self._settings.method == "paper"
        needs = np.array([1 if is_paper else 1 - stage.mastery + _LEAST_NEED for stage in self.stages])
        needs *= within_reach(self.stages, self._settings.frontier)
        drawn = rng.choice(len(needs), count, p=needs / needs.sum()).tolist()
        return Plan(self.stages, [self._start_in(number, rng) for number in drawn])

    def record(self, reports: Iterable[object]) -> None:
        for report in reports:
            if isinstance(report, SavedStart):
                self._keep(report)
            elif isinstance(report, Outcome):
                stage = self.stages[report.stage]
                stage.pending.append((report.start, report.succeeded))
                if not report.succeeded:
                    stage.failures[report.step] += 1
        for stage, window in zip(self.stages, self._windows, strict=True):
            judging = [won for step, won in stage.pending if stage.start <= step < stage.start + window.width]
            if len(judging) >= self._settings.move_after:
                self._move(stage, window, judging)

    def _keep(self, arrival: SavedStart) -> None:
        """The oldest with the commonest score makes way. Arrivals descend from arrivals, so one score would take over.

        A screen shows the score, and a network that meets only one there takes it for a sign of where it is.
        """
        kept = self._arrivals[arrival.stage]
        kept.append(arrival)
        if len(kept) > _ARRIVALS_KEPT:
            scores = [each.state.score for each in kept]
            del kept[scores.index(mode(scores))]

    def _move(self, stage: Stage, window: _Window, judging: list[bool]) -> None:
        """An outcome counts for the step that it began from, so one from an earlier window cannot move this one."""
        settings, by_bin = self._settings, defaultdict(list)
        for step, won in stage.pending:
            by_bin[step - (step - stage.first) % window.stride].append(won)
        if stage.is_home and not stage.rates:  # as for a trained policy. Most episodes then begin at one step.
            stage.rates = dict.fromkeys(range(stage.first, stage.goal, window.stride), fmean(judging))
        stage.rates |= {step: fmean(each) for step, each in by_bin.items()}
        stage.pending, stage.success_rate = [], fmean(judging)

        last, before = last_bin(stage.rates, settings.move_threshold * settings.window), stage.start
        wanted = (stage.goal if last is None else min(last + window.stride, stage.goal)) - window.width
        stage.start = max(stage.first, min(max(wanted, before - window.longest_move), before + window.longest_move))

        earliest = before if stage.earliest is None else stage.earliest
        is_well = stage.start < earliest or stage.mastery >= settings.move_threshold
        stage.earliest, stage.setbacks = min(earliest, stage.start), 0 if is_well else stage.setbacks + len(judging)

    def _start_in(self, number: int, rng: np.random.Generator) -> Start:
        stage, arrivals = self.stages[number], self._arrivals[number]
        if stage.is_home and rng.random() < self._settings.arrival_share:
            return Start(number, stage.first, arrivals[int(rng.integers(len(arrivals)))] if arrivals else None)
        window_end = min(stage.start + self._windows[number].width, stage.goal)
        return Start(number, int(rng.integers(stage.start, stage.goal if rng.random() < _LATER_SHARE else window_end)))
