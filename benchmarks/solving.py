"""The suite: `solve` with default settings, beside our `ppo`, Stable-Baselines3's PPO and random play."""

import json
from functools import partial
from itertools import product
from statistics import fmean, median
from typing import NamedTuple

import goexplore
from benchmarks import zoo
from benchmarks.harness import DATA, Bench, Result, Trial, command, pick
from goexplore.training.device import torch_threads


class Task(NamedTuple):
    env: str
    frames: int


TUNED = {
    "door-key": Task("minigrid:MiniGrid-DoorKey-8x8-v0", 110_000),
    "key-corridor-3": Task("minigrid:MiniGrid-KeyCorridorS3R3-v0", 300_000),
    "multi-room": Task("minigrid:MiniGrid-MultiRoom-N6-v0", 300_000),
    "blocked-unlock": Task("minigrid:MiniGrid-BlockedUnlockPickup-v0", 400_000),
    "key-corridor-4": Task("minigrid:MiniGrid-KeyCorridorS4R3-v0", 500_000),
    "obstructed-maze": Task("minigrid:MiniGrid-ObstructedMaze-2Dlh-v0", 500_000),
    "point-maze": Task("gymnasium_robotics:PointMaze_Medium-v3", 800_000),
    "frozen-lake": Task("FrozenLake8x8-v1", 500_000),
    "mountain-car": Task("MountainCar-v0", 200_000),
    "acrobot": Task("Acrobot-v1", 200_000),
    "cart-pole": Task("CartPole-v1", 50_000),
    "pendulum": Task("Pendulum-v1", 100_000),
    "lunar-lander": Task("LunarLander-v3", 200_000),
    "breakout": Task("benchmarks.tasks:MinAtarBreakout-v0", 100_000),
    "dials": Task("benchmarks.tasks:Dials-v0", 100_000),
    "continuous-car": Task("MountainCarContinuous-v0", 20_000),
}
HELD_OUT = {
    "taxi": Task("Taxi-v4", 100_000),
    "cliff-walking": Task("benchmarks.tasks:TimedCliffWalking-v0", 50_000),
    "small-lake": Task("FrozenLake-v1", 50_000),
    "blackjack": Task("Blackjack-v1", 50_000),
    "lava-gap": Task("minigrid:MiniGrid-LavaGapS7-v0", 100_000),
    "double-pendulum": Task("InvertedDoublePendulum-v5", 50_000),
    "dist-shift": Task("minigrid:MiniGrid-DistShift1-v0", 50_000),
    "inverted-pendulum": Task("InvertedPendulum-v5", 50_000),
    "reacher": Task("Reacher-v5", 100_000),
    "hopper": Task("Hopper-v5", 100_000),
    "space-invaders": Task("benchmarks.tasks:MinAtarSpaceInvaders-v0", 100_000),
    "asterix": Task("benchmarks.tasks:MinAtarAsterix-v0", 100_000),
    "slalom": Task("benchmarks.tasks:Slalom-v0", 50_000),
    "counters": Task("benchmarks.tasks:Counters-v0", 50_000),
    "orchard": Task("benchmarks.tasks:Orchard-v0", 50_000),
    "mooring": Task("benchmarks.tasks:Mooring-v0", 50_000),
}
TASKS = TUNED | HELD_OUT
# By a setting of `solve`: another value, which mostly takes a part out, and the tasks on which to try it.
VARIANTS = {
    "backward_share": (0, ["door-key", "dials", "multi-room"]),
    "imitation_weight": (0, ["door-key", "dials", "multi-room"]),
    "averaging": (1, ["lunar-lander", "breakout"]),
    "octaves": (0, ["pendulum", "lunar-lander"]),
    "noise_correlation": (0, ["continuous-car", "hopper", "point-maze"]),
    "log_std_init": (-0.9, ["continuous-car", "hopper"]),
}
SEEDS, EPISODES = range(3), 100
SHARE_OF_SOLVE = 0.97  # of the frames, so that they also cover the evaluation that it makes at its limit


def summarise(scores: list[float]) -> Result:
    """Where only a goal pays, the share of episodes that score above 0 is the share that reach it."""
    return {"mean": fmean(scores), "above_zero": fmean(score > 0 for score in scores)}


def unseen_seeds(bench: Bench) -> range:
    """They are those of `evaluate`."""
    return range(1, 1 + bench.shrink(EPISODES, to=1))


def ours(method: str, task: Task, seed: int, bench: Bench, settings: Result | None = None) -> Result:
    if method == "solve":
        frames = round(SHARE_OF_SOLVE * task.frames)
        summary = bench.job(goexplore.solve, task.env, frames, seed=seed, settings=settings, smoke_frames=9000)
    else:
        summary = bench.job(goexplore.train, task.env, task.frames, seed=seed)
    counts = pick(summary, *(name for name in ("frames", "search_frames") if name in summary))
    return counts | summarise(bench.evaluate(EPISODES)["scores"])


@torch_threads(1)
def theirs(task: Task, seed: int, bench: Bench) -> Result:
    """It is scored both with its likeliest actions and with sampled ones, and the better counts."""
    model = zoo.make_ppo(task.env, 1000 * (seed + 1))  # Its environments count up from there, past the unseen seeds.
    model.learn(int(bench.frames(task.frames)))
    policies = (zoo.saved_policy(model, bench.folder, is_deterministic) for is_deterministic in (True, False))
    scores = max((zoo.play(task.env, policy, unseen_seeds(bench))[0] for policy in policies), key=fmean)
    return {"frames": model.num_timesteps} | summarise(scores)


def at_random(task: Task, bench: Bench) -> Result:
    actions = zoo.make_flat(task.env).action_space
    actions.seed(0)
    scores, _ = zoo.play(task.env, lambda batch: [actions.sample() for _ in batch], unseen_seeds(bench))
    return summarise(scores)


def standing(name: str) -> Result:
    """The median over the recorded seeds for each method. `normalised` is 0 at random play and 1 at the better PPO."""

    def means(method: str) -> list[float]:
        return [json.loads(path.read_text())["mean"] for path in sorted(DATA.glob(f"solving/{name}/{method}*.json"))]

    medians = {method: median(means(method)) for method in ("random", *METHODS) if means(method)}
    gains = {method: mean - medians["random"] for method, mean in medians.items()}
    better = max(gains.get("ppo", 0), gains.get("sb3", 0))
    return medians | {"normalised": gains["solve"] / better if better > 0 else None}


def summary(bench: Bench) -> Result:
    """Of the results that are recorded."""
    return {name: standing(name) for name in TASKS}


METHODS: dict[str, Trial] = {"solve": partial(ours, "solve"), "ppo": partial(ours, "ppo"), "sb3": theirs}
TRIALS: dict[str, Trial] = {f"{name}/random": partial(at_random, task) for name, task in TASKS.items()} | {
    f"{name}/{method}-seed{seed}": partial(METHODS[method], TASKS[name], seed)
    for name, method, seed in product(TASKS, METHODS, SEEDS)
}
TRIALS |= {
    f"{name}/{setting}-seed{seed}": partial(ours, "solve", TASKS[name], seed, settings={setting: value})
    for setting, (value, names) in VARIANTS.items()
    for name, seed in product(names, SEEDS)
}
TRIALS["summary"] = summary

main = command(__doc__, "solving", TRIALS, workers=0)

if __name__ == "__main__":
    main()
