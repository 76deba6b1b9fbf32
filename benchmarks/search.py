"""How much Phase 1 finds in how many frames. Each trial is one `goexplore run`, verified afterwards."""

import json
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

import goexplore
from benchmarks.harness import DATA, MONTEZUMA, Bench, Result, command, pick
from goexplore.api.sources import trajectory_in
from goexplore.cells.montezuma_revenge import ROOM, TIME_IS_UP, TREASURE_ROOM, TREASURE_TIMER
from goexplore.envs.atari import Atari

GAMES = (
    "berzerk", "bowling", "centipede", "freeway", "gravitar", MONTEZUMA, "ms_pacman", "pitfall", "private_eye",
    "skiing", "solaris",
)  # fmt: skip

_LEAST_STEPS = "SELECT level, min(length) FROM cells GROUP BY level ORDER BY level"
_CURVE_POINTS = 100
_CELLS_VERIFIED = 3  # besides the best trajectories


class Exploration(NamedTuple):
    game: str
    frames: str
    settings: Result
    goals: tuple[str, ...] = ()  # it ends early once all are met
    rivals: str = ""  # results under data/search. It ends early once it has beaten their median score.


DOWNSCALED: Result = {"cells": "downscale"}
SEEDS = range(3)

# Each mechanism is switched off in a task that it is meant for. The controls are those that change nothing, and the
# rows `level1`, `level4` and `games`.
LEVEL_1 = Exploration(MONTEZUMA, "1.5M", {}, ("level=2",))
LEVEL_3 = Exploration(MONTEZUMA, "4M", {}, ("level=3",))
LEVEL_4 = Exploration(MONTEZUMA, "5M", {}, ("level=4",))
SCREENS = Exploration(MONTEZUMA, "600k", DOWNSCALED)
VENTURE = Exploration("venture", "250k", DOWNSCALED)
ABLATIONS: dict[str, tuple[Exploration, Result]] = {
    "frontier": (LEVEL_1._replace(frames="600k"), {"selector": "paper"}),
    "stopping": (LEVEL_1, {"heuristics": "-stopping"}),
    "safety": (LEVEL_1, {"safe_steps": 0}),
    "stuck": (LEVEL_1, {"heuristics": "-twins"}),
    "routes": (LEVEL_4, {"heuristics": "-routes"}),
    "level3": (LEVEL_3, {}),
    "last-room": (LEVEL_3, {"heuristics": "-last_room"}),
    "screens": (SCREENS, {}),
    "varied-on-screens": (SCREENS, {"explorer": "random"}),
    "atoms": (SCREENS, {"heuristics": "-atoms"}),
    "hidden-player": (VENTURE, {"heuristics": "-hidden_player"}),
    "venture": (VENTURE, {}),
    "room-byte": (Exploration("private_eye", "1M", DOWNSCALED, ("score=14871",)), {"heuristics": "-room_byte"}),
    "sweeps": (Exploration("freeway", "1M", DOWNSCALED), {"heuristics": "-sweeps"}),
}

ROWS = {
    "level1": {f"seed{seed}": Exploration(MONTEZUMA, "15M", {"seed": seed}, ("level=2",)) for seed in range(10)},
    "level4": {f"seed{seed}": Exploration(MONTEZUMA, "40M", {"seed": seed}, ("level=4",)) for seed in range(3)},
    "level10": {"seed0": Exploration(MONTEZUMA, "40M", {"seed": 0}, ("level=10", "score=150000"))},
    "general": {"seed0": Exploration(MONTEZUMA, "40M", {"cells": "ram", "seed": 0}, ("score=24759",))},
    "pitfall": {"seed0": Exploration("pitfall", "60M", {"seed": 0}, ("rooms=255", "score=70000"))},
    "games": {
        f"{game}-{method}-seed{seed}": Exploration(
            game, "2M", DOWNSCALED | {"method": method, "seed": seed}, rivals=rivals
        )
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
    simulator = Atari(game)
    points = 0.0
    for action in trajectory_in(directory).actions:
        reward, _ = simulator.step(action)
        ram = simulator.ram
        if ram[ROOM] == TREASURE_ROOM and ram[TREASURE_TIMER] == TIME_IS_UP:
            points += reward
    return {"lives": simulator.lives, "bug_points": points if game == MONTEZUMA else 0}


def beating(rivals: str) -> tuple[str, ...]:
    """As a goal. Where every step costs, only the rivals that have finished an episode have a score."""
    found = [json.loads(path.read_text()) for path in DATA.glob(f"search/{rivals}")]
    if len(found) < len(SEEDS):
        raise click.UsageError(f"Run {rivals} first.")
    scores = [each["best_score"] for each in found if each["best_score"] >= 0 or "finished" in each["best"]]
    return (f"score={median(scores) + 1}",) if scores else ()


def measure(trial: Exploration, bench: Bench) -> Result:
    if trial.rivals:
        trial = trial._replace(goals=beating(trial.rivals))
    for goal in trial.goals or [None]:
        summary = bench.job(goexplore.run, trial.game, trial.frames, until=goal, settings=trial.settings)
    columns, curve = goexplore.query(bench.folder, "SELECT frames, cells, rooms, level, best_score FROM progress")
    return {
        "trial": trial._asdict(),
        **pick(summary, "frames", "overhead_frames", "cells", "rooms", "level", "best_score", "best_length"),
        **pick(summary, "fingerprint", "settings", "versions"),
        "database_bytes": (bench.folder / "archive.db").stat().st_size,
        "best": dict(bench.rows("SELECT name, score FROM best")),
        "least_steps_by_level": bench.rows(_LEAST_STEPS),
        **replayed(trial.game, bench.folder),
        "verify": goexplore.verify(bench.folder, sample=_CELLS_VERIFIED),
        "curve_columns": columns,
        "curve": [*curve[: -1 : 1 + len(curve) // _CURVE_POINTS], curve[-1]],
    }


TRIALS = {f"{row}/{name}": partial(measure, each) for row in ROWS for name, each in ROWS[row].items()}

main = command(__doc__, "search", TRIALS, resumes=True)

if __name__ == "__main__":
    main()
