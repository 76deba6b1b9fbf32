"""The field's benchmarks of exploration: `solve` with default settings, and our `ppo` and `rnd` with the same steps."""

import math
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import goexplore
from benchmarks.harness import Bench, Result, Trial, command, pick
from benchmarks.solving import SHARE_OF_SOLVE
from goexplore.api.scope import using_code
from goexplore.envs.spec import EnvSpec

EXAMPLES = Path(__file__).parents[1] / "examples"
EPISODES = 200
ENOUGH = "success=0.99"  # It ends `solve` early, by evaluations on other seeds than those that are reported.


class Task(NamedTuple):
    env: str
    frames: int
    arguments: Result = {}  # noqa: RUF012
    seeds: int = 3
    until: str | None = ENOUGH


TASKS = {
    "door-key-pixels": Task(f"{EXAMPLES}/minigrid_pixels.py:make", 400_000),
    "go-to-local": Task("BabyAI-GoToLocal-v0", 500_000),
    "put-next-local": Task("BabyAI-PutNextLocal-v0", 3_000_000),
    "key-corridor-6": Task("MiniGrid-KeyCorridorS6R3-v0", 2_000_000),
    "obstructed-maze-full": Task("MiniGrid-ObstructedMaze-Full-v1", 6_000_000),
    "fetch-push": Task("FetchPush-v4", 500_000),
    "fetch-pick-and-place": Task("FetchPickAndPlace-v4", 1_000_000),
    "minihack-room": Task(f"{EXAMPLES}/minihack_rooms.py:make", 300_000),
    "minihack-key-room": Task(f"{EXAMPLES}/minihack_rooms.py:make", 3_000_000, {"id": "MiniHack-KeyRoom-S15-v0"}),
    "sokoban": Task(f"{EXAMPLES}/sokoban.py:Sokoban", 2_000_000),
    "procgen-maze": Task(f"{EXAMPLES}/procgen_games.py:Procgen", 4_000_000, seeds=1),
    "crafter": Task(f"{EXAMPLES}/crafter_world.py:Crafter", 1_000_000, seeds=1, until=None),
}


def crafter_score(rates: list[float]) -> float:
    """In percent: the geometric mean of the achievements' rates, each offset by 1% (Hafner, 2022)."""
    return math.exp(fmean(math.log1p(100 * rate) for rate in rates)) - 1


def achievements(task: Task, bench: Bench) -> Result:
    """The share of the episodes in which the saved policy unlocks each."""
    policy = goexplore.load_policy(bench.folder)
    policy.set_random_seed(0)
    seeds = range(1, 1 + bench.shrink(EPISODES, to=1))
    unlocked = Counter[str]()
    with using_code(True):
        env = EnvSpec.of(task.env).make()
    for seed in seeds:
        observation, _ = env.reset(seed=seed)
        state: Any = None
        is_over = False
        while not is_over:
            action, state = policy.predict(observation, state, episode_start=state is None)
            observation, _, terminated, truncated, info = env.step(action)
            is_over = terminated or truncated
        unlocked.update({name: int(count > 0) for name, count in info["achievements"].items()})
    rates = {name: count / len(seeds) for name, count in unlocked.items()}
    return {"achievements": rates, "score": crafter_score(list(rates.values()))}


def trial(agent: str, name: str, seed: int, bench: Bench) -> Result:
    """Where the environment reports no success, only its goal pays, so a score above 0 is one."""
    task = TASKS[name]
    given: Result = {"seed": seed, "settings": {"env": task.arguments}}
    if agent == "solve":
        frames = round(SHARE_OF_SOLVE * task.frames)
        summary = bench.job(goexplore.solve, task.env, frames, until=task.until, smoke_frames=8000, **given)
    else:
        summary = bench.job(goexplore.train, task.env, task.frames, agent=agent, **given)
    result = pick(
        summary, *(key for key in ("frames", "search_frames", "replayed_frames", "seconds") if key in summary)
    )
    if name == "crafter":
        return result | achievements(task, bench)
    found = bench.evaluate(EPISODES)
    scores = found["scores"]
    is_reported = "info" in (found["success_rule"] or "")
    successes = found["reached_target"] if is_reported else sum(score > 0 for score in scores)
    return result | {"mean": found["mean"], "success": successes / len(scores)}


TRIALS: dict[str, Trial] = {
    f"{name}/{agent}-seed{seed}": partial(trial, agent, name, seed)
    for name, task in TASKS.items()
    for agent in ("solve", "ppo", "rnd")
    for seed in range(task.seeds if agent == "solve" else 1)
}

main = command(__doc__, "families", TRIALS, resumes=True, workers=0)

if __name__ == "__main__":
    main()
