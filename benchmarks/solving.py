"""`solve` with default settings, beside agents that get as many frames and the same network, but no restores."""

import time
import warnings
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import click

import goexplore
from benchmarks import results

TASKS = {
    "door-key": ("minigrid:MiniGrid-DoorKey-8x8-v0", 110_000),
    "key-corridor-3": ("minigrid:MiniGrid-KeyCorridorS3R3-v0", 300_000),
    "multi-room": ("minigrid:MiniGrid-MultiRoom-N6-v0", 300_000),
    "blocked-unlock": ("minigrid:MiniGrid-BlockedUnlockPickup-v0", 400_000),
    "key-corridor-4": ("minigrid:MiniGrid-KeyCorridorS4R3-v0", 500_000),
    "obstructed-maze": ("minigrid:MiniGrid-ObstructedMaze-2Dlh-v0", 500_000),
    "point-maze": ("gymnasium_robotics:PointMaze_Medium-v3", 800_000),
    "frozen-lake": ("FrozenLake8x8-v1", 500_000),
    "mountain-car": ("MountainCar-v0", 200_000),
    "acrobot": ("Acrobot-v1", 200_000),
}
FEW_NUMBERS = ("point-maze", "mountain-car", "acrobot")  # which `solve` gives Fourier features
AGENTS: dict[str, dict[str, Any]] = {"ppo": {"normalise_rewards": True}, "rnd": {}, "count": {}}
SEEDS, EPISODES = range(3), 200
SHARE_OF_SOLVE = 0.92  # of the frames, so that they also cover the evaluation that it makes at its limit


def measure(task: str, method: str, seed: int, directory: Path, workers: int) -> dict[str, Any]:
    """An episode succeeds if it scores above 0. Where steps only cost, the mean score is the measure."""
    env, frames = TASKS[task]
    common: dict[str, Any] = {"out": directory, "seed": seed, "workers": workers}
    began = time.monotonic()
    if method == "solve":
        goexplore.solve(env, frames=round(SHARE_OF_SOLVE * frames), **common)
    else:
        network = {"octaves": 2} if task in FEW_NUMBERS else {}
        goexplore.train(env, agent=method, frames=frames, settings=AGENTS[method] | network, **common)
    seconds, summary = time.monotonic() - began, goexplore.inspect(directory)
    played = goexplore.evaluate(directory, episodes=EPISODES, workers=workers, trust=True)
    kept = {name: summary[name] for name in ("frames", "search_frames", "evaluations", "settings") if name in summary}
    return kept | {
        "layouts": len(summary.get("layouts", ())),
        "seconds": round(seconds),
        "workers": workers,
        "success": fmean(score > 0 for score in played["scores"]),
        "mean": played["mean"],
    }


@click.command(help=__doc__)
@click.argument("pattern", default="*")
@click.option("--runs", type=Path, default="runs/benchmarks/solving", help="It must not hold these jobs yet.")
@click.option("--workers", type=int, default=0)
def main(pattern: str, runs: Path, workers: int) -> None:
    warnings.simplefilter("ignore")
    for task, method, seed in product(TASKS, ("solve", *AGENTS), SEEDS):
        if fnmatch(name := f"{task}/{method}-seed{seed}", pattern):
            results.save(f"solving/{name}", measure(task, method, seed, runs / name, workers))


if __name__ == "__main__":
    main()
