"""How much Phase 1 finds in how many frames. Each trial is one `goexplore run`, verified afterwards."""

from pathlib import Path
from typing import Any, NamedTuple

import click

import goexplore
from benchmarks import results

MONTEZUMA = "montezuma_revenge"
GAMES = (
    "berzerk", "bowling", "centipede", "freeway", "gravitar", MONTEZUMA, "ms_pacman", "pitfall", "private_eye",
    "skiing", "solaris",
)  # fmt: skip

_CURVE_POINTS = 100
_CELLS_VERIFIED = 3  # besides the best trajectories


class Trial(NamedTuple):
    game: str
    frames: str
    settings: dict[str, Any]
    goals: tuple[str, ...] = ()  # it ends early once all are met


DOWNSCALED = {"cells": "downscale"}

# Each idea, switched off.
WITHOUT = {
    "nothing": {},
    "frontier": {"selector": "paper"},
    "varied": {"explorer": "random"},
    "waiting": {"longest_wait": 0},
    "stopping": {"stop_at_death": False},
    "safety": {"safe_steps": 0},
    "timings": {"stuck_after": 0},
    "routes": {"reuse_routes": False},
    "lives": {"keep_lives": False},
    "time": {"value_time": False},
}
WITHOUT_ON_SCREENS = {"nothing": {}, "atoms": {"novel_only": False}, "room-byte": {"find_rooms": False}}
ABLATIONS = {
    "pitfall": (Trial("pitfall", "600k", {}), WITHOUT),
    "montezuma": (Trial(MONTEZUMA, "1.5M", {}, ("rooms=20",)), WITHOUT),
    "downscaled": (Trial(MONTEZUMA, "1M", DOWNSCALED), WITHOUT_ON_SCREENS),
}

ROWS = {
    "level1": {f"seed{seed}": Trial(MONTEZUMA, "15M", {"seed": seed}, ("level=2",)) for seed in range(10)},
    "level4": {f"seed{seed}": Trial(MONTEZUMA, "40M", {"seed": seed}, ("level=4",)) for seed in range(3)},
    "level10": {"seed0": Trial(MONTEZUMA, "40M", {"seed": 0}, ("level=10", "score=150000"))},
    "downscaled": {
        f"seed{seed}": Trial(MONTEZUMA, "10M", DOWNSCALED | {"seed": seed}, ("score=10000",)) for seed in (1, 2, 3)
    },
    "pitfall": {"seed0": Trial("pitfall", "60M", {"seed": 0}, ("rooms=255", "score=70000"))},
    "games": {
        f"{game}-{method}": Trial(game, "2M", DOWNSCALED | {"method": method})
        for method in ("paper", "default")
        for game in GAMES
    },
    "ablations": {
        f"{task}-without-{idea}": trial._replace(settings=trial.settings | change | {"seed": 100})
        for task, (trial, changes) in ABLATIONS.items()
        for idea, change in changes.items()
    },
}


def measure(trial: Trial, directory: Path, workers: int | None) -> dict[str, Any]:
    if not directory.exists():
        goexplore.run(trial.game, out=directory, frames=1, settings=trial.settings, workers=workers)
    for goal in trial.goals or [None]:
        goexplore.resume(directory, frames=trial.frames, until=goal, workers=workers, progress=True)
    summary = goexplore.inspect(directory)
    columns, curve = goexplore.query(directory, "SELECT frames, cells, rooms, level, best_score FROM progress")
    kept = ("frames", "overhead_frames", "cells", "rooms", "level", "best_score", "best_length", "fingerprint")
    return {
        "trial": trial._asdict(),
        **{name: summary[name] for name in (*kept, "settings", "versions")},
        "database_bytes": (directory / "archive.db").stat().st_size,
        "best": dict(goexplore.query(directory, "SELECT name, score FROM best")[1]),
        "verify": goexplore.verify(directory, sample=_CELLS_VERIFIED),
        "curve_columns": columns,
        "curve": [*curve[: -1 : 1 + len(curve) // _CURVE_POINTS], curve[-1]],
    }


@click.command(help=__doc__)
@click.argument("row", type=click.Choice(list(ROWS)))
@click.option("--only", default="", help="Run the trials whose name contains this.")
@click.option("--runs", type=Path, default="runs/benchmarks", help="Runs found here are resumed.")
@click.option("--workers", type=int, help="The results do not depend on this.")
def main(row: str, only: str, runs: Path, workers: int | None) -> None:
    for name, trial in ROWS[row].items():
        if only in name:
            results.save(f"search/{row}/{name}", measure(trial, runs / row / name, workers))


if __name__ == "__main__":
    main()
