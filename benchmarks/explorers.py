"""Agents as Phase 1's explorer, beside random actions: the rooms of Montezuma's Revenge that downscaled cells find."""

import tempfile
import time
from pathlib import Path
from typing import Any

import click

import goexplore
from archive.persistence import load_archive
from archive.reader import open_reader
from benchmarks import results
from goexplore.cells.montezuma_revenge import ROOM
from goexplore.envs.atari import Atari

GAME, FRAMES, SEEDS = "montezuma_revenge", "1M", range(3)
AGENTS = ("count", "rnd", "noisy-dqn")


def count_rooms(directory: Path) -> int:
    """The search is not told which byte holds the room."""
    with open_reader(directory) as reader:
        cells = load_archive(reader.connection).cells.values()
    simulator, rooms = Atari(GAME), set()
    for cell in cells:
        simulator.restore(cell.state.snapshot)
        rooms.add(simulator.ram[ROOM])
    return len(rooms)


def explore(explorer: str, seed: int) -> dict[str, Any]:
    settings = {"cells": "downscale", "explorer": explorer} | ({"agent.knowledge": False} if explorer in AGENTS else {})
    with tempfile.TemporaryDirectory() as out:
        began = time.process_time()
        directory = goexplore.run(GAME, out=out, frames=FRAMES, seed=seed, workers=0, settings=settings)
        measured, summary = {"processor_seconds": round(time.process_time() - began)}, goexplore.inspect(directory)
        measured |= {name: summary[name] for name in ("frames", "cells", "best_score")}
        return measured | {"rooms": count_rooms(directory), "mismatches": goexplore.verify(out, sample=3)["mismatches"]}


@click.command(help=__doc__)
@click.argument("explorers", nargs=-1, required=True, type=click.Choice(["varied", *AGENTS]))
def main(explorers: tuple[str, ...]) -> None:
    for explorer in explorers:
        results.save(f"agents/explorers/{explorer}", {f"seed{seed}": explore(explorer, seed) for seed in SEEDS})


if __name__ == "__main__":
    main()
