"""The time and size of a report on 100,000 cells.

The archive is synthetic, but its states are real: those along a demonstration, each shared by several cells.
"""

import json
import random
import resource
import tempfile
from pathlib import Path

import click

from archive.memory import Archive
from archive.persistence import save_archive
from archive.trajectories import Segment, State
from archive.writer import create_job
from benchmarks import results
from goexplore import demonstrations
from goexplore.cells.base import digest
from goexplore.cells.catalogue import DOMAINS
from goexplore.envs.atari import Atari
from goexplore.envs.games import find_game
from goexplore.settings import ExploreSettings

CELLS = 100_000
DEMONSTRATIONS = ("montezuma_revenge_level_1", "pitfall")

_STEPS_A_WAYPOINT = 40  # how often a cell lies on the best trajectory itself, where the video can skip to it


def synthetic_archive(demonstration: demonstrations.Demonstration) -> Archive:
    archive, simulator, rng = Archive(), Atari(demonstration.env), random.Random(0)
    best, score, places = Segment(0, None, 0, demonstration.actions), 0.0, []
    for length, action in enumerate(demonstration.actions, start=1):
        score += simulator.step(action)[0]
        if isinstance(features := DOMAINS[find_game(demonstration.env)].cell(simulator), dict):
            places.append((features, length, score, simulator.snapshot()))
    archive.offer_record("score", State(best, length, score))
    for number in range(CELLS):
        features, length, score, snapshot = places[number % len(places)]
        is_waypoint = number < len(places) and length % _STEPS_A_WAYPOINT == 0
        segment = best if is_waypoint else Segment(number + 1, best, length - 1, best.actions[length - 1 : length])
        text = json.dumps(features | {"copy": number // len(places)}, separators=(",", ":"))
        region = archive.region(f"level={features.get('level')} room={features['room']}", features["progress"])
        archive.counters.frames += 1000
        state = State(segment, length, score, score, snapshot)
        cell = archive.add_cell(digest(str(number).encode()), text, region, state)
        cell.seen, cell.chosen = rng.randrange(200), rng.randrange(20)
    archive.counters.rollouts = 5 * CELLS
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
            run, settings = Path(keep or scratch, name), ExploreSettings(cells="domain").model_dump()
            job = {"settings": settings, "limits": {}, "versions": {}, "counters": {}}
            with create_job(run, kind="explore", env=demonstration.env, **job) as connection:
                save_archive(connection, synthetic_archive(demonstration))
            measured[name] = {"best_steps": len(demonstration.actions)} | measure(run)
    results.save("report", measured)


if __name__ == "__main__":
    main()
