"""The agents on the small tasks, alone, and as explorers of Montezuma's Revenge."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import click
import gymnasium

import goexplore
from benchmarks import results
from goexplore.agents.catalogue import BONUSES

MAZE, NOISY_MAZE, NEW_MAZE = "goexplore/Maze-1-v0", "goexplore/NoisyMaze-1-v0", "goexplore/Maze-2-v0"
MAZE_FRAMES, CURIOUS_FRAMES, EXPLORING_FRAMES = "60k", "30k", "300k"
CHAIN_SIZE, CHAIN_EPISODES = 20, 2000
_EPISODES = 50

Result = dict[str, Any]
Trials = Iterator[tuple[str, Callable[[], Result]]]


def solve(env: str, frames: int | str, goal: float, settings: dict[str, Any], start_from: Path | None = None) -> Result:
    """Train until the last 100 episodes reach the goal on average."""
    with tempfile.TemporaryDirectory() as out:
        goexplore.train(env, out=out, frames=frames, until=f"mean={goal}", settings=settings, start_from=start_from)
        summary = goexplore.inspect(out)
    return {"solved": summary["mean"] >= goal} | {name: summary[name] for name in ("frames", "episodes", "mean")}


def solve_maze(env: str, agent: str, seed: int) -> Result:
    return solve(env, MAZE_FRAMES, 0.5, {"agent": agent, "seed": seed})


def solve_chain(agent: str, seed: int) -> Result:
    """Every agent learns after each 8 episodes. Plain DQN's ε falls over the first 500."""
    steps = CHAIN_SIZE + 9
    settings = {"agent": agent, "seed": seed, "games": 8, "steps": steps, "target_period": 10}
    schedule = {"epsilon_steps": 500 * steps} if agent == "dqn" else {}
    return solve(f"goexplore/Chain-{CHAIN_SIZE}-v0", CHAIN_EPISODES * steps, 9, settings | schedule)


def coverage(job: Path | None, seed: int) -> Result:
    """The tiles of the maze that a policy, or with None random actions, visits."""
    env, policy, visits = gymnasium.make(MAZE), job and goexplore.load_policy(job), []
    env.action_space.seed(seed)
    if policy:
        policy.set_random_seed(seed)
    for _ in range(_EPISODES):
        (observation, _), state, tiles, is_over = env.reset(), None, {(0, 0)}, False
        while not is_over:
            action, state = policy.predict(observation, state) if policy else (env.action_space.sample(), None)
            observation, _, terminated, truncated, _ = env.step(action)
            tiles.add(env.get_wrapper_attr("position"))
            is_over = terminated or truncated
        visits.append(tiles)
    return {"an_episode": fmean(map(len, visits)), "in_all": len(set().union(*visits))}


def curiosity(seed: int) -> Result:
    with tempfile.TemporaryDirectory() as out:
        settings = {"agent": "icm", "seed": seed}
        curious = goexplore.train(MAZE, out=out, frames=CURIOUS_FRAMES, settings=settings | {"extrinsic": False})
        return {
            "tiles": {"icm": coverage(curious, seed), "random": coverage(None, seed)},
            "fine_tuned": solve(NEW_MAZE, MAZE_FRAMES, 0.5, settings, start_from=curious),
            "afresh": solve(NEW_MAZE, MAZE_FRAMES, 0.5, settings),
        }


def explore(explorer: str) -> Result:
    with tempfile.TemporaryDirectory() as out:
        goexplore.run("montezuma_revenge", out=out, frames=EXPLORING_FRAMES, settings={"explorer": explorer})
        columns, curve = goexplore.query(
            out, "SELECT frames, round(seconds) AS seconds, cells, rooms, best_score FROM progress"
        )
        mismatches = goexplore.verify(out, sample=5)["mismatches"]
    return {"mismatches": mismatches, "curve_columns": columns, "curve": curve}


def over_seeds(count: int, measure: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
    return lambda: {f"seed{seed}": measure(*arguments, seed) for seed in range(count)}


def trials() -> Trials:
    for agent in ("ppo", *BONUSES):
        yield f"maze/{agent}", over_seeds(5, solve_maze, MAZE, agent)
    for agent in ("icm", "icm-pixels"):
        yield f"noise/{agent}", over_seeds(3, solve_maze, NOISY_MAZE, agent)
    yield "curiosity/icm", over_seeds(3, curiosity)
    for agent in ("dqn", "noisy-dqn", "noisy-dueling", "ppo", "noisy-ppo"):
        yield f"chain/{agent}", over_seeds(5, solve_chain, agent)
    for explorer in ("random", "count", "rnd", "noisy-dqn"):
        yield f"explorers/{explorer}", partial(explore, explorer)


@click.command(help=f"{__doc__} PATTERNS choose trials, as in 'maze/*' or 'explorers/rnd'.")
@click.argument("patterns", nargs=-1, required=True)
def main(patterns: tuple[str, ...]) -> None:
    for name, measure in trials():
        if any(map(Path(name).match, patterns)):
            results.save(f"agents/{name}", measure())


if __name__ == "__main__":
    main()
