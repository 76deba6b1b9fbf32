"""The time and size of a report on 100,000 cells.

The Atari archives are synthetic, but their states are real: those along a demonstration, each shared by several cells.
MountainCar's is a real run with very fine bins.
"""

import json
import random
import resource
import tempfile
from pathlib import Path

import click

import goexplore
from archive.memory import Archive
from archive.persistence import save_archive
from archive.trajectories import Segment, State
from archive.writer import create_job
from benchmarks import results
from goexplore import demonstrations, jobs
from goexplore.cells.base import digest
from goexplore.cells.catalogue import DOMAINS
from goexplore.demonstrations import Demonstration
from goexplore.envs.atari import Atari
from goexplore.envs.games import find_game
from goexplore.settings import ExploreSettings

CELLS = 100_000
DEMONSTRATIONS = ("montezuma_revenge_level_1", "pitfall_100_rooms")

_CAR_FRAMES = 215_000
_STEPS_A_WAYPOINT = 40  # how often a cell lies on the best trajectory itself, where the video can skip to it


def synthetic_run(directory: Path, demonstration: Demonstration, cells: int) -> Path:
    job = {"settings": ExploreSettings(cells="domain").model_dump(), "limits": {}, "versions": jobs.versions()}
    with create_job(directory, kind="explore", env=demonstration.env, counters={}, **job) as connection:
        save_archive(connection, _synthetic_archive(demonstration, cells))
    return directory


def _synthetic_archive(demonstration: Demonstration, cells: int) -> Archive:
    archive, simulator, rng = Archive(), Atari(demonstration.env), random.Random(0)
    best, score, places = Segment(0, None, 0, demonstration.actions), 0.0, []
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
        cell.seen, cell.chosen = rng.randrange(200), rng.randrange(20)
    archive.counters.rollouts = 5 * cells
    return archive


def measure(run: Path) -> dict[str, float]:
    def processor_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    page, before = run / "report.html", processor_seconds()
    cost = results.time_command("report", run, "-o", page)
    stored = json.loads(page.read_text().partition('<script type="application/json">')[2].partition("</script>")[0])
    return {
        "processor_seconds": round(processor_seconds() - before, 1),
        "seconds": round(cost.seconds, 1),
        "megabytes": round(page.stat().st_size / 1e6, 1),
        "cells": goexplore.inspect(run)["cells"],
        "cells_listed": len(stored["cells"]),
        "cells_pictured": len(stored["pictures"]),
    }


@click.command(help=__doc__)
@click.option("--keep", type=click.Path(path_type=Path), help="Leave the runs and their pages in this new folder.")
def main(keep: Path | None) -> None:
    measured = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in DEMONSTRATIONS:
            demonstration = demonstrations.read(results.DATA / "demonstrations" / f"{name}.json")
            run = synthetic_run(Path(keep or scratch, name), demonstration, CELLS)
            measured[name] = {"best_steps": len(demonstration.actions)} | measure(run)
        car = goexplore.run(
            "MountainCar-v0", out=Path(keep or scratch, "car"), frames=_CAR_FRAMES, workers=1, settings={"bins": 10_000}
        )
        measured["mountain_car"] = {"best_steps": goexplore.inspect(car)["best_length"]} | measure(car)
    results.save("report", measured)


if __name__ == "__main__":
    main()
