"""Go-Explore with no restores. Each trial runs `--return policy`, or an agent alone, and then evaluates."""

from functools import partial
from typing import Any
from unittest.mock import patch

import goexplore
from benchmarks.harness import MONTEZUMA, Bench, Result, command, pick
from goexplore.agents.agent import Agent
from goexplore.cells.montezuma_revenge import POLICY_INPUTS, ROOM

SEEDS = range(3)
TWO_ARMS, VAULT = "goexplore/TwoArms-v0", "examples/slippery_vault.py:make_env"
MONTEZUMA_FRAMES = "30M"

_FURTHEST = """SELECT length, times_reached, returns.times_chosen FROM cells JOIN returns ON cell = id
    ORDER BY length DESC LIMIT 2"""


def scored(bench: Bench, summary: Result) -> Result:
    return pick(summary, "frames", "seconds", "settings") | pick(bench.evaluate(), "scores", "mean", "arrived")


def return_by_policy(env: str, frames: str, settings: Result, bench: Bench) -> Result:
    summary = bench.job(goexplore.run, env, frames, smoke_frames=2000, returning="policy", settings=settings)
    return scored(bench, summary) | pick(summary, "cells", "rooms", "best_cell") | {"furthest": bench.rows(_FURTHEST)}


def train_alone(agent: str, bench: Bench) -> Result:
    """An agent has no archive, so its rooms are read from all that it learns from."""
    if bench.folder.exists():
        raise SystemExit(f"The rooms of a resumed job cannot be counted. Delete {bench.folder}, and run this again.")
    rooms = set[int]()
    room_byte = POLICY_INPUTS["ram_bytes"].index(ROOM)
    learn = Agent.learn

    def note_rooms(self: Agent, batch: Any, *others: Any) -> None:
        rooms.update(batch.next_frames[..., room_byte].ravel().tolist())
        learn(self, batch, *others)

    with patch.object(Agent, "learn", note_rooms):
        settings = bench.shrink({}, to={"num_envs": 1})
        summary = bench.job(goexplore.train, MONTEZUMA, MONTEZUMA_FRAMES, agent=agent, settings=settings)
    return scored(bench, summary) | {"rooms": len(rooms)}


TRIALS = {
    **{
        f"two-arms/seed{seed}": partial(return_by_policy, TWO_ARMS, "120k", {"stickiness": 0.25, "seed": seed})
        for seed in SEEDS
    },
    **{f"vault/seed{seed}": partial(return_by_policy, VAULT, "50k", {"seed": seed}) for seed in SEEDS},
    "montezuma/seed0": partial(return_by_policy, MONTEZUMA, MONTEZUMA_FRAMES, {}),
    **{f"montezuma/{agent}": partial(train_alone, agent) for agent in ("rnd", "count")},
}

main = command(__doc__, "returning", TRIALS, resumes=True)

if __name__ == "__main__":
    main()
