"""Go-Explore with default settings outside Atari, and plain PPO on the same frames. Run it pinned to one core."""

import resource
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import gymnasium

import goexplore
from benchmarks import results
from goexplore.envs.spec import Recipe


class Task(NamedTuple):
    env: str
    goal: float  # a score that only a solution has
    exploring_frames: str  # at most
    training_frames: str
    is_dense: bool = False  # every step has a reward, and their sum is large


TASKS = {
    "mountain-car": Task("MountainCar-v0", -199, "200k", "100k", is_dense=True),
    "mountain-car-continuous": Task("MountainCarContinuous-v0", 50, "200k", "50k", is_dense=True),
    "acrobot": Task("Acrobot-v1", -499, "200k", "100k", is_dense=True),
    "frozen-lake": Task("FrozenLake8x8-v1", 1, "200k", "150k"),
    "door-key": Task("MiniGrid-DoorKey-8x8-v0", 0.01, "200k", "60k"),
    "key-corridor": Task("MiniGrid-KeyCorridorS3R3-v0", 0.01, "200k", "60k"),
    "blocked-unlock": Task("MiniGrid-BlockedUnlockPickup-v0", 0.01, "200k", "60k"),
    "multi-room": Task("MiniGrid-MultiRoom-N6-v0", 0.01, "200k", "60k"),
    "inverted-pendulum": Task("InvertedPendulum-v5", 1000, "200k", "100k", is_dense=True),
}


class OneLayout(gymnasium.Wrapper):
    """So that PPO has only the puzzle to solve that Go-Explore had."""

    def reset(self, **_: Any) -> Any:
        return self.env.reset(seed=0)


def _processor_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def _job(start: Callable[[], Path], *keys: str) -> dict[str, Any]:
    """Its time is that of the processor, in this process and its workers."""
    began = _processor_seconds()
    summary = goexplore.inspect(start())
    return {key: summary[key] for key in ("frames", *keys)} | {"seconds": round(_processor_seconds() - began)}


def _evaluation(job: Path, **options: Any) -> dict[str, Any]:
    found = goexplore.evaluate(job, workers=1, **options)
    return {key: found[key] for key in ("mean", "reached_target", "target", "seeds", "noise")}


def train_ppo(env: Any, frames: int, seed: int, out: Path, **settings: Any) -> dict[str, Any]:
    trained = _job(lambda: goexplore.train(env, out=out, frames=frames, seed=seed, settings=settings))
    return trained | {"mean": _evaluation(out)["mean"]}


def measure(task: Task, seed: int, folder: Path) -> dict[str, Any]:
    run, policy = folder / "run", folder / "policy"
    common: dict[str, Any] = {"seed": seed, "workers": 1}
    until = f"score={task.goal}"
    explored = _job(
        lambda: goexplore.run(task.env, out=run, frames=task.exploring_frames, until=until, **common),
        *("cells", "best_score", "best_length", "restoring"),
    )
    if explored["best_score"] < task.goal:
        return {"explored": explored}
    robustified = _job(lambda: goexplore.robustify(run, out=policy, frames=task.training_frames, **common))
    frames = explored["frames"] + robustified["frames"]
    robustified |= _evaluation(policy)
    has_one_layout = robustified["seeds"] == "explored"
    env = (lambda: OneLayout(Recipe.of(task.env).make())) if has_one_layout else task.env
    measured = {
        "explored": explored | {"mismatches": goexplore.verify(run, sample=20)["mismatches"]},
        "robustified": robustified,
        "ppo": train_ppo(env, frames, seed, folder / "alone") | {"one_layout": has_one_layout},
    }
    if task.is_dense:
        measured["ppo_normalised"] = train_ppo(env, frames, seed, folder / "normalised", normalise_rewards=True)
    if has_one_layout:
        measured["robustified_on_new_seeds"] = _evaluation(policy, seeds="new", episodes=20)
    return measured


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(TASKS)))
@click.option("--seed", default=0)
def main(names: tuple[str, ...], seed: int) -> None:
    for name in names or TASKS:
        with tempfile.TemporaryDirectory() as folder:
            results.save(f"environments/{name}/seed{seed}", measure(TASKS[name], seed, Path(folder)))


if __name__ == "__main__":
    main()
