"""`solve` with default settings, beside agents that get as many frames and the same network, but no restores."""

import time
from functools import partial
from itertools import product
from statistics import fmean

import goexplore
from benchmarks.harness import Bench, Result, command, pick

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
AGENTS: dict[str, Result] = {"ppo": {"normalise_rewards": True}, "rnd": {}, "count": {}}
SEEDS, EPISODES = range(3), 200
SHARE_OF_SOLVE = 0.92  # of the frames, so that they also cover the evaluation that it makes at its limit


def measure(task: str, method: str, seed: int, bench: Bench) -> Result:
    """An episode succeeds if it scores above 0. Where steps only cost, the mean score is the measure."""
    env, frames = TASKS[task]
    began = time.monotonic()
    if method == "solve":
        summary = bench.job(goexplore.solve, env, round(SHARE_OF_SOLVE * frames), seed=seed, smoke_frames=12_000)
    else:
        network = {"octaves": 2} if task in FEW_NUMBERS else {}
        summary = bench.job(goexplore.train, env, frames, agent=method, seed=seed, settings=AGENTS[method] | network)
    seconds = time.monotonic() - began
    played = bench.evaluate(EPISODES)
    return {
        **pick(summary, *(name for name in ("frames", "search_frames", "evaluations", "settings") if name in summary)),
        "layouts": len(summary.get("layouts", ())),
        "seconds": round(seconds),
        "workers": bench.workers,
        "success": fmean(score > 0 for score in played["scores"]),
        "mean": played["mean"],
    }


TRIALS = {
    f"{task}/{method}-seed{seed}": partial(measure, task, method, seed)
    for task, method, seed in product(TASKS, ("solve", *AGENTS), SEEDS)
}

main = command(__doc__, "solving", TRIALS, workers=0)

if __name__ == "__main__":
    main()
