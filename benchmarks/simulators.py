"""Memory and speed where a snapshot could be large. Run it on a quiet machine."""

import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import Any

import click
import gymnasium
import numpy as np
import psutil

import goexplore
from benchmarks import results
from goexplore.envs.spec import EnvSpec
from goexplore.workers.pool import worker_count

MAZE = "PointMaze_Medium-v3"

_BARE_STEPS, _ROUNDS = 100_000, 3


class Hallway(gymnasium.Env):
    """Its camera gives 0.9 MB of noise at every step."""

    action_space = gymnasium.spaces.Discrete(4)
    observation_space = gymnasium.spaces.Box(0, 255, (480, 640, 3), np.uint8)
    _NOISE = np.random.default_rng(0).integers(256, size=(480, 2640, 3), dtype=np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.x = self.y = 0
        return self._NOISE[:, :640].copy(), {}

    def step(self, action: int) -> Any:
        across, down = [(-1, 0), (1, 0), (0, -1), (0, 1)][action]
        self.x, self.y = min(max(self.x + across, 0), 2000), min(max(self.y + down, 0), 4)
        return self._NOISE[:, self.x : self.x + 640].copy(), 0, False, False, {}


def place(state: goexplore.GameState) -> dict[str, int]:
    return {"x": state.env.x, "y": state.env.y}


def bare_loop(seed: int) -> float:
    env = EnvSpec.of(MAZE).make()
    actions = np.random.default_rng(seed).uniform(-1, 1, (_BARE_STEPS, 2)).astype(np.float32)
    env.reset(seed=seed)
    began = time.perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    return _BARE_STEPS / (time.perf_counter() - began)


def explore(*arguments: str) -> dict[str, float]:
    """The whole command. Its memory is the most that all of its processes held at once."""
    with tempfile.TemporaryDirectory() as out:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, "-m", "cli", "run", *arguments, "--out", out], stdout=subprocess.DEVNULL
        )
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
            time.sleep(0.1)
        seconds, summary = time.perf_counter() - began, goexplore.inspect(out)
    return {
        "cells": summary["cells"],
        "peak_mb": round(peak / 1e6),
        "frames_a_second": round(summary["frames"] / seconds),
    }


@click.command(help=__doc__)
def main() -> None:
    rounds, cores = [], worker_count(None)
    for _ in range(_ROUNDS):
        with ProcessPoolExecutor(cores) as pool:
            bare = statistics.mean(pool.map(bare_loop, range(cores)))
        rounds.append(explore(MAZE, "--frames", "100k") | {"bare_on_one_core": round(bare)})
    hallway = explore(f"{__file__}:Hallway", "--cells", f"{__file__}:place", "--frames", "20k")
    results.save("simulators", {"point_maze": rounds, "hallway": hallway})


if __name__ == "__main__":
    main()
