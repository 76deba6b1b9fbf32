"""The time and size of a report on 100,000 cells.

The Atari archives are synthetic, but their states are real: those along a demonstration, each shared by several cells.
MountainCar's is a real run with very fine bins.
"""

import json
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import goexplore
from archive.memory import Archive
from archive.persistence import save_archive
from archive.trajectories import Segment, State
from archive.writer import create_job
from benchmarks.harness import DEMONSTRATIONS, Bench, Result, command
from benchmarks.timing import time_command
from goexplore import demonstrations, jobs
from goexplore.cells.base import digest
from goexplore.cells.catalogue import DOMAINS
from goexplore.demonstrations import Demonstration
from goexplore.envs.atari import Atari
from goexplore.envs.games import find_game
from goexplore.settings import ExploreSettings

CELLS = 100_000

_CAR_FRAMES = 215_000
_STEPS_A_WAYPOINT = 40  # how often a cell lies on the best trajectory itself, where the video can skip to it


def synthetic_run(directory: Path, demonstration: Demonstration, cells: int) -> Path:
    settings = ExploreSettings.parse({"cells": "domain"})
    job: Result = {"settings": settings.model_dump(), "limits": {}, "versions": jobs.versions()}
    with create_job(directory, kind="explore", env=demonstration.env, counters={}, **job) as connection:
        save_archive(connection, _synthetic_archive(demonstration, cells))
    return directory


def _synthetic_archive(demonstration: Demonstration, cells: int) -> Archive:
    archive = Archive()
    simulator = Atari(demonstration.env)
    rng = random.Random(0)
    best = Segment(0, None, 0, demonstration.actions)
    score = 0.0
    places = []
    for length, action in enumerate(demonstration.actions, start=1):
        score += simulator.step(action)[0]
        if isinstance(features := DOMAINS[find_game(demonstration.env)].cell(simulator), dict):
            places.append((features, length, score, simulator.snapshot()))
    archive.offer_record("score", State(best, length, score))
    for number in range(cells):
        features, length, score, snapshot = places[number % len(places)]
        is_waypoint = number < len(places) and length % _STEPS_A_WAYPOINT == 0
        segment = best if is_waypoint else Segment(number + 1, best, length - 1, best.actions[length - 1 : length])
        text = json.dumps(features | {"copy": number // len(places)}, separators=(",", ":"))
        region = archive.region(f"level={features.get('level')} room={features['room']}", features["progress"])
        archive.counters.frames += 1000
        state = State(segment, length, score, score, snapshot)
        cell = archive.add_cell(digest(str(number).encode()), text, region, state)
        cell.seen = rng.randrange(200)
        cell.chosen = rng.randrange(20)
    archive.counters.rollouts = 5 * cells
    return archive


def report_on(run: Path) -> Result:
    page = run / "report.html"
    cost = time_command("report", run, "-o", page)
    summary = goexplore.inspect(run)
    stored = json.loads(page.read_text().partition('<script type="application/json">')[2].partition("</script>")[0])
    return {
        "best_steps": summary["best_length"],
        "processor_seconds": round(cost.processor_seconds, 1),
        "seconds": round(cost.seconds, 1),
        "megabytes": round(page.stat().st_size / 1e6, 1),
        "cells": summary["cells"],
        "cells_listed": len(stored["cells"]),
        "cells_pictured": len(stored["pictures"]),
    }


def synthetic(name: str, bench: Bench) -> None:
    whole = demonstrations.read(DEMONSTRATIONS / f"{name}.json")
    demonstration = whole._replace(actions=whole.actions[: bench.shrink(None, to=20)])
    synthetic_run(bench.folder, demonstration, bench.shrink(CELLS, to=50))


def mountain_car(bench: Bench) -> None:
    bench.job(goexplore.run, "MountainCar-v0", _CAR_FRAMES, settings={"bins": 10_000})


ARCHIVES: dict[str, Callable[[Bench], None]] = {
    **{name: partial(synthetic, name) for name in ("montezuma_revenge_level_1", "pitfall_100_rooms")},
    "mountain_car": mountain_car,
}


def measure(bench: Bench) -> Result:
    measured = {}
    for name in bench.some(ARCHIVES):
        ARCHIVES[name](bench.within(name))
        measured[name] = report_on(bench.folder / name)
    return measured


main = command(__doc__, "", {"report": measure})

if __name__ == "__main__":
    main()
