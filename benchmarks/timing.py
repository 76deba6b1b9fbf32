"""Timing whole commands, single methods, and the bare emulator that they are compared with."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from ale_py import ALEInterface, LoggerMode, roms

from benchmarks.harness import MONTEZUMA, Bench
from goexplore.workers.pool import worker_count

_BARE_SECONDS = 10
_HELD_FRAMES = 32


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_bytes: int  # of the largest process


class Call(NamedTuple):
    method: str
    processor_seconds: float


def command_line(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "cli", *map(str, arguments)]


def workers_flag(bench: Bench) -> list[object]:
    return [] if bench.workers is None else ["--workers", bench.workers]


def time_command(*arguments: object) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen(command_line(*arguments), stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(f"goexplore {arguments[0]} failed.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, peak_bytes)


@contextmanager
def timing_calls(*methods: tuple[type, str]) -> Iterator[list[Call]]:
    """Notes each call of those methods, given by their classes and names. Torch has one thread while they run."""
    import torch

    calls: list[Call] = []

    def timed(name: str, method: Any) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            threads = torch.get_num_threads()
            torch.set_num_threads(1)
            began = time.thread_time()
            result = method(*arguments, **keywords)
            calls.append(Call(name, time.thread_time() - began))
            torch.set_num_threads(threads)
            return result

        return call

    with ExitStack() as stack:
        for owner, name in methods:
            stack.enter_context(patch.object(owner, name, timed(name, getattr(owner, name))))
        yield calls


def logged_speed(job: Path, skipped_share: float = 0) -> int:
    """Frames a second between a training's first measures and its last, which leaves out starting and preparing."""
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

    (log,) = job.glob("tensorboard/*")
    points = [event for event in EventFileLoader(str(log)).Load() if event.HasField("summary") and event.step]
    first, last = points[int(skipped_share * (len(points) - 1))], points[-1]
    return round(float((last.step - first.step) / (last.wall_time - first.wall_time)))


def bare_speed(bench: Bench) -> float:
    """Frames a second of nothing but the emulator, on as many cores as there are workers."""
    cores = worker_count(bench.workers) or 1
    with ProcessPoolExecutor(cores) as pool:
        return sum(pool.map(partial(_bare_loop, bench.shrink(_BARE_SECONDS, to=0.01)), range(cores)))


def _bare_loop(seconds: float, seed: int) -> float:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(str(roms.get_rom_path(MONTEZUMA)))
    first = ale.cloneState()
    actions = ale.getMinimalActionSet()
    rng = random.Random(seed)
    frames = 0
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        action = rng.choice(actions)
        for _ in range(_HELD_FRAMES):
            ale.act(action)
        frames += _HELD_FRAMES
        if ale.lives() < 2:  # a game that is over skips its frames
            ale.restoreState(first)
    return frames / (time.perf_counter() - began)
