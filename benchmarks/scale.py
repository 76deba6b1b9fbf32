"""Memory, resuming and selection with a synthetic archive of a million cells. Run it on a quiet machine."""

import json
import random
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from archive.memory import Archive
from archive.persistence import save_archive
from archive.trajectories import Segment, State
from archive.writer import create_job
from benchmarks.harness import Bench, Result, command
from benchmarks.timing import time_command, workers_flag
from goexplore.cells.base import digest
from goexplore.envs.atari import Atari
from goexplore.envs.spec import EnvSpec
from goexplore.search.job import first_archive
from goexplore.search.merge import widen
from goexplore.search.selectors import SELECTORS
from goexplore.settings import ExploreSettings

ENV = "ALE/MontezumaRevenge-v5"
SETTINGS = ExploreSettings.parse({"cells": "domain"})
SIZES = (100_000, 1_000_000)

_CELLS_A_REGION = 200
_DRAWS = 20_000


def synthetic_archive(size: int) -> Archive:
    """Each cell has its own segment of 20 actions, its own features, and a snapshot from real play."""
    archive, _ = first_archive(EnvSpec(id=ENV), SETTINGS, print)
    rng = random.Random(0)
    simulator = Atari(ENV)
    for _ in range(100):
        simulator.step(rng.randrange(simulator.controls.size))
    snapshot = simulator.snapshot()
    states = [cell.state for cell in archive.cells.values()]
    for number in range(1, size):
        parent = rng.choice(states)
        region = number // _CELLS_A_REGION
        segment = Segment(number, parent.segment, parent.length, bytes(rng.choices(range(18), k=20)))
        states.append(State(segment, parent.length + 20, 0.0, 0.0, bytes(bytearray(snapshot))))
        place = {"level": 1, "room": region % 250, "x": number % 20, "y": number // 20 % 10, "keys": region // 250}
        features = json.dumps(place, separators=(",", ":"))
        where = archive.region(f"level=1 room={place['room']}", place["keys"])
        archive.add_cell(digest(features.encode()), features, where, states[-1]).seen = rng.randrange(50)
        widen(archive, where, place["x"])
    archive.counters.rollouts = size
    return archive


def microseconds_a_draw(archive: Archive, name: str, draws: int) -> float:
    selector = SELECTORS[name](archive)
    rng = np.random.default_rng(0)
    began = time.perf_counter()
    for _ in range(draws):
        cell = selector.choose(rng)
        archive.plan(cell, past_deaths=False)
        archive.finish_rollout()
        selector.update([cell])
    return round((time.perf_counter() - began) / draws * 1e6, 1)


def build(size: int, directory: Path) -> dict[str, float]:
    archive = synthetic_archive(size)
    job: Result = {"settings": SETTINGS.model_dump(), "limits": {}, "versions": {}, "counters": {}}
    with create_job(directory, kind="explore", env=ENV, **job) as connection:
        save_archive(connection, archive)
    return {name: microseconds_a_draw(archive, name, min(size, _DRAWS)) for name in SELECTORS}


def measure_size(bench: Bench, size: int) -> Result:
    run = bench.folder / str(size)
    with ProcessPoolExecutor(1) as pool:  # apart, as a child's peak memory starts at its parent's
        selection = pool.submit(build, size, run).result()
    resumed = time_command("resume", run, "--frames", 1, *workers_flag(bench))
    return {
        "selection_microseconds": selection,
        "resume_seconds": round(resumed.seconds, 1),
        "peak_megabytes": resumed.peak_bytes // 10**6,
        "bytes_a_cell": (run / "archive.db").stat().st_size // size,
    }


def measure(bench: Bench) -> Result:
    return {str(size): measure_size(bench, size) for size in bench.shrink(SIZES, to=[500])}


main = command(__doc__, "", {"scale": measure})

if __name__ == "__main__":
    main()
