"""How slow an environment is, so that its checks take seconds and say that they are under way."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from statistics import mean, median
from typing import Any, NamedTuple

from goexplore.envs.gym import GymSimulator
from goexplore.envs.instance import findings_on
from goexplore.envs.spec import EnvSpec
from goexplore.errors import Remark

_PATIENCE_SECONDS = 1.5  # before a user is told what the wait is for
_TIMED_STEPS = 20
_TIMED_RESETS = 5
_TIMED_SECONDS = 0.5  # after which fewer will do
_STEPS_AN_EPISODE = 100  # that are assumed if none ends among the timed steps
_QUICK_STEP = 0.002  # seconds
_SLOW_STEP = 0.015
_FEWEST_STEPS = 5
_STEP_WORTH_SENDING = 50e-6
_SECONDS_WORTH_SHARING = 5


class Pace(NamedTuple):
    """In seconds."""

    step: float = 0  # with its share of the resets
    reset: float = 0
    making: float = 0  # with its first reset

    def steps_to_verify(self, wanted: int) -> int:
        """For a check that only looks for faults. It takes no longer than it would with quick steps."""
        return max(math.ceil(wanted * _QUICK_STEP / max(self.step, _QUICK_STEP)), min(wanted, _FEWEST_STEPS))

    def steps_to_measure(self, wanted: int) -> int:
        """For play that decides what the cells are. It has only two lengths, so that timing seldom changes a run."""
        return wanted // 5 if self.step > _SLOW_STEP else wanted


def pace_of(env_spec: EnvSpec) -> Pace:
    """One that this command has not timed counts as quick."""
    pace: Pace = findings_on(env_spec).get("pace", Pace())
    return pace


def gains_from_workers(env_spec: EnvSpec, steps: float) -> bool:
    """Whether so many steps are played sooner in other processes, which have to start and to be sent their tasks."""
    if not env_spec.traits.has_quick_steps:
        return True
    if "pace" not in findings_on(env_spec):
        timed_simulator(env_spec, warn=lambda remark: None)
    step = pace_of(env_spec).step
    return step >= _STEP_WORTH_SENDING and steps * step >= _SECONDS_WORTH_SHARING


def timed_simulator(env_spec: EnvSpec, warn: Callable[[str], None]) -> GymSimulator:
    """A new one, after a few resets and steps from which `pace_of` knows its pace."""
    remark = Remark(f"Checking {env_spec.id}. It is slow to start, so this may take a minute or more.")
    timer = threading.Timer(_PATIENCE_SECONDS, warn, [remark])
    timer.start()
    try:
        began = time.perf_counter()
        simulator = GymSimulator(env_spec)
        making = time.perf_counter() - began
        # A busy machine may hold up any one call, but it hardly changes the quickest or the median.
        reset = min(seconds for seconds, _ in _timed(map(simulator.reset, [None] * _TIMED_RESETS), fewest=1))
        durations, steps = zip(*_timed(simulator.wander(_TIMED_STEPS), fewest=3), strict=True)
    finally:
        timer.cancel()
    resets_a_step = max(mean(is_over for *_, is_over in steps), 1 / _STEPS_AN_EPISODE)
    findings_on(env_spec).setdefault("pace", Pace(median(durations) + reset * resets_a_step, reset, making))
    return simulator


def _timed(work: Iterator[Any], fewest: int) -> Iterator[tuple[float, Any]]:
    """Each item after the seconds that it took, until they have taken long enough."""
    began = last = time.perf_counter()
    for count, item in enumerate(work, start=1):
        yield time.perf_counter() - last, item
        last = time.perf_counter()
        if count >= fewest and last - began > _TIMED_SECONDS:
            return
