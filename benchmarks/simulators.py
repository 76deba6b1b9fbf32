"""Memory and speed where a snapshot could be large. Run it on a quiet machine."""

import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np
import psutil

import goexplore
from benchmarks.harness import Bench, Result, command
from benchmarks.timing import command_line, workers_flag
from goexplore.envs.spec import EnvSpec
from goexplore.workers.pool import worker_count

MAZE = "PointMaze_Medium-v3"
ROUNDS = 3

_BARE_STEPS = 100_000
_POLLING_SECONDS = 0.1


class Hallway(gymnasium.Env[Any, Any]):
    """At its full height, its camera gives 0.9 MB of noise at every step."""

    action_space = gymnasium.spaces.Discrete(4)
    _NOISE = np.random.default_rng(0).integers(256, size=(480, 2640, 3), dtype=np.uint8)

    def __init__(self, height: int = 480) -> None:
        self.height = height
        self.observation_space = gymnasium.spaces.Box(0, 255, (height, 640, 3), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.x = self.y = 0
        return self._picture(), {}

    def step(self, action: int) -> Any:
        across, down = [(-1, 0), (1, 0), (0, -1), (0, 1)][action]
        self.x = min(max(self.x + across, 0), 2000)
        self.y = min(max(self.y + down, 0), 4)
        return self._picture(), 0, False, False, {}

    def _picture(self) -> Any:
        return self._NOISE[: self.height, self.x : self.x + 640].copy()


def place(state: goexplore.GameState) -> dict[str, int]:
    return {"x": state.env.x, "y": state.env.y}


def bare_loop(steps: int, seed: int) -> float:
    env = EnvSpec.of(MAZE).make()
    actions = np.random.default_rng(seed).uniform(-1, 1, (steps, 2)).astype(np.float32)
    env.reset(seed=seed)
    began = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return steps / (time.perf_counter() - began)


def explore(bench: Bench, frames: str, *arguments: str) -> Result:
    """The whole command. Its memory is the most that all of its processes held at once."""
    flags = ("--frames", bench.shrink(frames, to=100), "--out", bench.folder, *workers_flag(bench))
    began = time.perf_counter()
    process = psutil.Popen(command_line("run", *arguments, *flags), stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
        time.sleep(_POLLING_SECONDS)
    seconds = time.perf_counter() - began
    if process.returncode:
        raise SystemExit("goexplore run failed.")
    summary = goexplore.inspect(bench.folder)
    return {
        "cells": summary["cells"],
        "peak_mb": round(peak / 1e6),
        "frames_a_second": round(summary["frames"] / seconds),
    }


def maze_round(bench: Bench) -> Result:
    cores = worker_count(bench.workers) or 1
    with ProcessPoolExecutor(cores) as pool:
        bare = fmean(pool.map(partial(bare_loop, bench.shrink(_BARE_STEPS, to=100)), range(cores)))
    return explore(bench, "100k", MAZE) | {"bare_on_one_core": round(bare)}


def measure(bench: Bench) -> Result:
    camera = f"env.height={bench.shrink(480, to=8)}"
    hallway = (f"{__file__}:Hallway", "--cells", f"{__file__}:place", "--set", camera)
    return {
        "point_maze": [maze_round(bench.within(f"maze-{number}")) for number in bench.some(range(ROUNDS))],
        "hallway": explore(bench.within("hallway"), "20k", *hallway),
    }


main = command(__doc__, "", {"simulators": measure})

if __name__ == "__main__":
    main()
