"""The agents alone, on the small tasks."""

import tomllib
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium

import goexplore
from benchmarks.compare import COMPARISONS, compared
from benchmarks.harness import Bench, Result, Trial, command, pick

MAZE, NEW_MAZE = "goexplore/Maze-1-v0", "goexplore/Maze-2-v0"
MAZE_FRAMES, CURIOUS_FRAMES = "60k", "30k"
GOAL = 0.5  # the mean score of the last 100 episodes
SEEDS, EPISODES = range(3), 50


def one_method(table: str, agent: str, bench: Bench) -> Result:
    """Of a file in benchmarks/comparisons."""
    jobs = compared(table, bench, methods=[agent], evaluation_episodes=0)["jobs"]
    if any(job["error"] for job in jobs):
        raise SystemExit(f"A job of {table}/{agent} failed.")
    return {
        f"seed{job['seed']}": pick(job, "solved", "frames", "episodes") | {"mean": job["training_score"]}
        for job in jobs
    }


def learn_new_maze(bench: Bench, settings: Result, start_from: Path | None = None) -> Result:
    summary = bench.job(
        goexplore.train, NEW_MAZE, MAZE_FRAMES, until=f"mean={GOAL}", settings=settings, start_from=start_from
    )
    return {"solved": (summary["mean"] or 0) >= GOAL} | pick(summary, "frames", "episodes", "mean")


def tiles_of_an_episode(env: gymnasium.Env[Any, Any], policy: Any) -> set[tuple[int, int]]:
    observation, _ = env.reset()
    state = None
    tiles = {(0, 0)}
    while True:
        action, state = policy.predict(observation, state) if policy else (env.action_space.sample(), None)
        observation, _, terminated, truncated, _ = env.step(action)
        tiles.add(env.get_wrapper_attr("position"))
        if terminated or truncated:
            return tiles


def coverage(bench: Bench, policy: Any, seed: int) -> Result:
    """The tiles of the maze that a policy, or with None random actions, visits."""
    env = gymnasium.make(MAZE)
    env.action_space.seed(seed)
    if policy:
        policy.set_random_seed(seed)
    visits = [tiles_of_an_episode(env, policy) for _ in bench.some(range(EPISODES))]
    return {"an_episode": fmean(map(len, visits)), "in_all": len(set[Any]().union(*visits))}


def curiosity_on(bench: Bench, seed: int) -> Result:
    settings = {"agent": "icm", "seed": seed}
    curious = bench.within("curious")
    curious.job(goexplore.train, MAZE, CURIOUS_FRAMES, settings=settings | {"extrinsic": False})
    policy = goexplore.load_policy(curious.folder)
    return {
        "tiles": {"icm": coverage(bench, policy, seed), "random": coverage(bench, None, seed)},
        "fine_tuned": learn_new_maze(bench.within("fine_tuned"), settings, start_from=curious.folder),
        "afresh": learn_new_maze(bench.within("afresh"), settings),
    }


def curiosity(bench: Bench) -> Result:
    return {f"seed{seed}": curiosity_on(bench.within(f"seed{seed}"), seed) for seed in bench.some(SEEDS)}


TRIALS: dict[str, Trial] = {
    f"{table}/{agent}": partial(one_method, table, agent)
    for table in ("maze", "noise")
    for agent in tomllib.loads((COMPARISONS / f"{table}.toml").read_text())["methods"]
}
TRIALS["curiosity/icm"] = curiosity

main = command(__doc__, "agents", TRIALS)

if __name__ == "__main__":
    main()
