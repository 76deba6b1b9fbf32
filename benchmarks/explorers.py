"""Agents as Phase 1's explorer, beside random actions: the rooms of Montezuma's Revenge that downscaled cells find."""

import time
from functools import partial
from pathlib import Path

import goexplore
from archive.persistence import load_archive
from archive.reader import open_reader
from benchmarks.harness import MONTEZUMA, Bench, Result, command, pick
from goexplore.cells.montezuma_revenge import ROOM
from goexplore.envs.atari import Atari

FRAMES, SEEDS = "1M", range(3)
EXPLORERS: dict[str, Result] = {"varied": {}} | {
    agent: {"agent.knowledge": False} for agent in ("count", "rnd", "noisy-dqn")
}


def count_rooms(run: Path) -> int:
    """The search is not told which byte holds the room."""
    with open_reader(run) as reader:
        cells = load_archive(reader.connection).cells.values()
    simulator = Atari(MONTEZUMA)
    rooms = set()
    for cell in cells:
        assert cell.state.snapshot
        simulator.restore(cell.state.snapshot)
        rooms.add(simulator.ram[ROOM])
    return len(rooms)


def explore(explorer: str, seed: int, bench: Bench) -> Result:
    settings = {"cells": "downscale", "explorer": explorer} | EXPLORERS[explorer]
    began = time.process_time()
    summary = bench.job(goexplore.run, MONTEZUMA, FRAMES, seed=seed, settings=settings)
    return {
        "processor_seconds": round(time.process_time() - began),  # of this process, so it is whole only without workers
        **pick(summary, "frames", "cells", "best_score"),
        "rooms": count_rooms(bench.folder),
        "mismatches": goexplore.verify(bench.folder, sample=3)["mismatches"],
    }


def measure(explorer: str, bench: Bench) -> Result:
    return {f"seed{seed}": explore(explorer, seed, bench.within(f"seed{seed}")) for seed in bench.some(SEEDS)}


main = command(__doc__, "agents/explorers", {name: partial(measure, name) for name in EXPLORERS}, workers=0)

if __name__ == "__main__":
    main()
