"""How slow an environment is, so that its checks take seconds and say that they are under way."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple

from goexplore.envs.gym import GymSimulator
from goexplore.envs.instance import findings_on
from goexplore.envs.spec import EnvSpec
from goexplore.errors import Remark

_PATIENCE_SECONDS = 1.5  # before a user is told what the wait is for
_TIMED_STEPS, _TIMED_RESETS = 20, 5
_TIMED_SECONDS = 0.5  # after which fewer will do
_STEPS_AN_EPISODE = 100  # that are assumed if none ends among the timed steps
_QUICK_STEP, _SLOW_STEP = 0.002, 0.015  # seconds
_FEWEST_STEPS = 5


class Pace(NamedTuple):
    """In seconds."""

    step: float = 0  # with its share of the resets
    reset: float = 0
    making: float = 0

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


def timed_simulator(env_spec: EnvSpec, warn: Callable[[str], None]) -> GymSimulator:
    """A new one, after a few steps from which `pace_of` knows its pace."""
    with _remarking_if_slow(f"Checking {env_spec.id}. It is slow to start, so this may take a minute or more.", warn):
        began = time.perf_counter()
        simulator = GymSimulator(env_spec)
        made = time.perf_counter()
        reset = _time_resets(simulator)
        step = _time_steps(simulator, reset)
    findings_on(env_spec).setdefault("pace", Pace(step, reset, max(made - began - reset, 0)))
    return simulator


def _time_resets(simulator: GymSimulator) -> float:
    """The quickest, as a busy machine may hold up any one."""
    durations = list[float]()
    while len(durations) < _TIMED_RESETS and sum(durations) < _TIMED_SECONDS:
        began = time.perf_counter()
        simulator.reset()
        durations.append(time.perf_counter() - began)
    return min(durations)


def _time_steps(simulator: GymSimulator, reset: float) -> float:
    """The median, which a busy machine hardly changes."""
    durations, endings = list[float](), 0
    last = began = time.perf_counter()
    for _, _, is_over in simulator.wander(_TIMED_STEPS):
        durations.append(time.perf_counter() - last)
        last = time.perf_counter()
        endings += is_over
        if len(durations) >= 3 and last - began > _TIMED_SECONDS + reset:
            break
    return median(durations) + reset * max(endings / len(durations), 1 / _STEPS_AN_EPISODE)


@contextmanager
def _remarking_if_slow(remark: str, warn: Callable[[str], None]) -> Iterator[None]:
    timer = threading.Timer(_PATIENCE_SECONDS, warn, [Remark(remark)])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
