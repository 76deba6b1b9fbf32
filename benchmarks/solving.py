"""`solve` with default settings, beside agents that get as many frames and the same network, but no restores."""

import json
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

# The last evaluation comes on top of these frames.
TASKS = {
    "door-key": ("minigrid:MiniGrid-DoorKey-8x8-v0", "100k"),
    "key-corridor-3": ("minigrid:MiniGrid-KeyCorridorS3R3-v0", "300k"),
    "multi-room": ("minigrid:MiniGrid-MultiRoom-N6-v0", "300k"),
    "blocked-unlock": ("minigrid:MiniGrid-BlockedUnlockPickup-v0", "400k"),
    "key-corridor-4": ("minigrid:MiniGrid-KeyCorridorS4R3-v0", "1M"),
    "obstructed-maze": ("minigrid:MiniGrid-ObstructedMaze-2Dlh-v0", "1M"),
    "point-maze": ("gymnasium_robotics:PointMaze_Medium-v3", "960k"),
    "frozen-lake": ("FrozenLake8x8-v1", "490k"),
    "mountain-car": ("MountainCar-v0", "190k"),
    "acrobot": ("Acrobot-v1", "190k"),
}
AGENTS: dict[str, dict[str, Any]] = {"ppo": {"normalise_rewards": True}, "rnd": {}, "count": {}}
SEEDS, EPISODES = range(3), 200


def measure(task: str, method: str, seed: int, directory: Path, workers: int) -> dict[str, Any]:
    """An agent's frames and pass mark are those recorded for `solve` with the same seed."""
    env, frames = TASKS[task]
    common: dict[str, Any] = {"out": directory, "seed": seed, "workers": workers}
    began, mark = time.monotonic(), None
    if method == "solve":
        goexplore.solve(env, frames=frames, **common)
    else:
        rival = json.loads((results.DATA / f"solving/{task}/solve-seed{seed}.json").read_text())
        goexplore.train(env, agent=method, frames=rival["frames"], settings=AGENTS[method], **common)
        mark = rival["pass_mark"]
    seconds, summary = time.monotonic() - began, goexplore.inspect(directory)
    played = goexplore.evaluate(directory, episodes=EPISODES, workers=workers, trust=True)
    mark = played["target"] if mark is None else mark
    kept = {name: summary[name] for name in ("frames", "search_frames", "evaluations", "settings") if name in summary}
    return kept | {
        "layouts": len(summary.get("layouts", ())),
        "seconds": round(seconds),
        "workers": workers,
        "pass_mark": mark,
        "success": fmean(score >= mark for score in played["scores"]),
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
