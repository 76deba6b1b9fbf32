"""Go-Explore with no restores. Each trial runs `--return policy`, and then evaluates."""

from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import click

import goexplore
from benchmarks import results
from goexplore.agents.agent import Agent
from goexplore.agents.spaces import RolloutBatch
from goexplore.cells.montezuma_revenge import POLICY_INPUTS, ROOM


class Trial(NamedTuple):
    env: str
    frames: str
    settings: dict[str, Any]
    seeds: int = 3


ROWS = {
    "two-arms": Trial("goexplore/TwoArms-v0", "120k", {"stickiness": 0.25}),
    "vault": Trial("examples/slippery_vault.py:make_env", "50k", {}),
    "montezuma": Trial("montezuma_revenge", "30M", {}, seeds=1),
}
_FURTHEST = """SELECT length, times_reached, returns.times_chosen FROM cells JOIN returns ON cell = id
    ORDER BY length DESC LIMIT 2"""


def measure(directory: Path, workers: int | None) -> dict[str, Any]:
    summary, played = goexplore.inspect(directory), goexplore.evaluate(directory, workers=workers, trust=True)
    measured = {name: summary[name] for name in ("frames", "seconds", "settings")}
    return measured | {name: played[name] for name in ("scores", "mean", "arrived")}


def return_by_policy(trial: Trial, seed: int, directory: Path, workers: int | None) -> dict[str, Any]:
    common: dict[str, Any] = {"frames": trial.frames, "workers": workers, "progress": True}
    if directory.exists():
        goexplore.resume(directory, trust=True, **common)
    else:
        goexplore.run(trial.env, out=directory, returning="policy", seed=seed, settings=trial.settings, **common)
    summary = goexplore.inspect(directory)
    found = {name: summary[name] for name in ("cells", "rooms", "best_cell")}
    return measure(directory, workers) | found | {"furthest": goexplore.query(directory, _FURTHEST)[1]}


def train_alone(trial: Trial, agent: str, directory: Path, workers: int | None) -> dict[str, Any]:
    """An agent has no archive, so its rooms are read from all that it learns from."""
    rooms, learn, room_byte = set[int](), Agent.learn, POLICY_INPUTS["ram_bytes"].index(ROOM)

    def note_rooms(self: Agent, batch: RolloutBatch) -> None:
        rooms.update(batch.next_frames[..., room_byte].ravel().tolist())
        learn(self, batch)

    with patch.object(Agent, "learn", note_rooms):
        goexplore.train(trial.env, agent=agent, out=directory, frames=trial.frames, workers=workers, progress=True)
    return measure(directory, workers) | {"rooms": len(rooms)}


@click.command(help=__doc__)
@click.argument("row", type=click.Choice(list(ROWS)))
@click.option("--agent", help="For `montezuma`: train this agent alone, with the same frames.")
@click.option("--runs", type=Path, default="runs/benchmarks/returning", help="Searches found here are resumed.")
@click.option("--workers", type=int)
def main(row: str, agent: str | None, runs: Path, workers: int | None) -> None:
    trial = ROWS[row]
    if agent:
        results.save(f"returning/{row}/{agent}", train_alone(trial, agent, runs / row / agent, workers))
        return
    for seed in range(trial.seeds):
        name = f"{row}/seed{seed}"
        results.save(f"returning/{name}", return_by_policy(trial, seed, runs / name, workers))


if __name__ == "__main__":
    main()
