"""How much Phase 1 finds in how many frames. Each trial is one `goexplore run`, verified afterwards."""

import json
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click

import goexplore
from benchmarks import results
from goexplore.api.sources import trajectory_in
from goexplore.cells import montezuma_revenge
from goexplore.envs.atari import Atari

MONTEZUMA = "montezuma_revenge"
GAMES = (
    "berzerk", "bowling", "centipede", "freeway", "gravitar", MONTEZUMA, "ms_pacman", "pitfall", "private_eye",
    "skiing", "solaris",
)  # fmt: skip

_LEAST_STEPS = "SELECT level, min(length) FROM cells GROUP BY level ORDER BY level"
_CURVE_POINTS = 100
_CELLS_VERIFIED = 3  # besides the best trajectories


class Trial(NamedTuple):
    game: str
    frames: str
    settings: dict[str, Any]
    goals: tuple[str, ...] = ()  # it ends early once all are met
    rivals: str = ""  # results under data/search. It ends early once it has beaten their median score.


DOWNSCALED = {"cells": "downscale"}

SEEDS = range(3)

# Each mechanism is switched off in a task that it is meant for. The controls are those that change nothing, and the
# rows `level1`, `level4` and `games`.
LEVEL_1 = Trial(MONTEZUMA, "1.5M", {}, ("level=2",))
LEVEL_3 = Trial(MONTEZUMA, "4M", {}, ("level=3",))
LEVEL_4 = Trial(MONTEZUMA, "5M", {}, ("level=4",))
SCREENS = Trial(MONTEZUMA, "600k", DOWNSCALED)
ABLATIONS: dict[str, tuple[Trial, dict[str, Any]]] = {
    "frontier": (LEVEL_1._replace(frames="600k"), {"selector": "paper"}),
    "stopping": (LEVEL_1, {"stop_at_death": False}),
    "safety": (LEVEL_1, {"safe_steps": 0}),
    "stuck": (LEVEL_1, {"stuck_after": 0}),
    "routes": (LEVEL_4, {"reuse_routes": False}),
    "level3": (LEVEL_3, {}),
    "last-room": (LEVEL_3, {"last_room_rollouts": 0}),
    "screens": (SCREENS, {}),
    "varied-on-screens": (SCREENS, {"explorer": "random"}),
    "atoms": (SCREENS, {"novel_only": False}),
    "room-byte": (Trial("private_eye", "1M", DOWNSCALED, ("score=14871",)), {"find_rooms": False}),
    "sweeps": (Trial("freeway", "1M", DOWNSCALED), {"sweep_rollouts": 0}),
}

ROWS = {
    "level1": {f"seed{seed}": Trial(MONTEZUMA, "15M", {"seed": seed}, ("level=2",)) for seed in range(10)},
    "level4": {f"seed{seed}": Trial(MONTEZUMA, "40M", {"seed": seed}, ("level=4",)) for seed in range(3)},
    "level10": {"seed0": Trial(MONTEZUMA, "40M", {"seed": 0}, ("level=10", "score=150000"))},
    "general": {"seed0": Trial(MONTEZUMA, "40M", {"cells": "ram", "seed": 0}, ("score=24759",))},
    "pitfall": {"seed0": Trial("pitfall", "60M", {"seed": 0}, ("rooms=255", "score=70000"))},
    "games": {
        f"{game}-{method}-seed{seed}": Trial(game, "2M", DOWNSCALED | {"method": method, "seed": seed}, rivals=rivals)
        for game in GAMES
        for method, rivals in {"paper": "", "default": f"games/{game}-paper-*"}.items()
        for seed in SEEDS
    },
    "ablations": {
        f"{name}-seed{seed}": trial._replace(settings=trial.settings | change | {"seed": seed})
        for name, (trial, change) in ABLATIONS.items()
        for seed in SEEDS
    },
}


def replayed(game: str, directory: Path) -> dict[str, float]:
    """The best trajectory's lives at its end, and its points in Montezuma's treasure room after time is up."""
    simulator, points, known = Atari(game), 0.0, montezuma_revenge
    for action in trajectory_in(directory).actions:
        (reward, _), ram = simulator.step(action), simulator.ram
        points += reward * (ram[known.ROOM] == known.TREASURE_ROOM and ram[known.TREASURE_TIMER] == known.TIME_IS_UP)
    return {"lives": simulator.lives, "bug_points": points if game == MONTEZUMA else 0}


def beating(rivals: str) -> tuple[str, ...]:
    """As a goal. Where every step costs, only the rivals that have finished an episode have a score."""
    found = [json.loads(path.read_text()) for path in results.DATA.glob(f"search/{rivals}")]
    if len(found) < len(SEEDS):
        raise click.UsageError(f"Run {rivals} first.")
    scores = [each["best_score"] for each in found if each["best_score"] >= 0 or "finished" in each["best"]]
    return (f"score={median(scores) + 1}",) if scores else ()


def measure(trial: Trial, directory: Path, workers: int | None) -> dict[str, Any]:
    if trial.rivals:
        trial = trial._replace(goals=beating(trial.rivals))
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
        "least_steps_by_level": goexplore.query(directory, _LEAST_STEPS)[1],
        **replayed(trial.game, directory),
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
