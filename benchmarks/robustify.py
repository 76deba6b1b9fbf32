"""How good a policy Phase 2 trains in how many frames. Each trial explores, trains, and evaluates."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

import goexplore
from benchmarks.harness import DEMONSTRATIONS, MONTEZUMA, Bench, Result, command, pick


class Search(NamedTuple):
    game: str
    until: str


class Training(NamedTuple):
    source: Search | Path
    frames: str
    settings: Result = {}  # noqa: RUF012 (never changed)
    episodes: int = 100
    until: str | None = None
    start_from: str | None = None  # another trial of the same row, whose policy it trains further


FIRST_ROOM = Search(MONTEZUMA, "score=400")
LEVEL_1 = DEMONSTRATIONS / f"{MONTEZUMA}_level_1.json"
SHORT_LEVEL_1 = DEMONSTRATIONS / f"{MONTEZUMA}_level_1_short.json"
TWO_LEVELS = DEMONSTRATIONS / f"{MONTEZUMA}_two_levels.json"
TREASURES = DEMONSTRATIONS / "pitfall_seven_treasures.json"
INTO_LEVEL_3 = DEMONSTRATIONS / f"{MONTEZUMA}_into_level_3.json"

FROM_PIXELS: Result = {"obs": "pixels", "shortening": 0}  # for a demonstration that has been shortened as a whole
# For a policy that knows its way: first to wait at a hazard, and then to meet the states of its own whole episodes.
CAREFUL = FROM_PIXELS | {"gamma": 0.99, "failure_penalty": 1}
POLISHING = CAREFUL | {"arrival_share": 0.95, "frontier": 0, "averaging": 200}
FOR_PITFALL = {"gae_lambda": 0.8, "vf_coef": 0.2, "imitation_weight": 0.03}

# Each idea, switched off.
WITHOUT: dict[str, Result] = {
    "nothing": {},
    "everything": {"method": "paper"},
    "shortening": {"shortening": 0},
    "shaping": {"progress_reward": 0},
    "timers": {"timing_blind": False},
    "stages": {"stage_steps": 27_000},
    "retries": {"retry_share": 0, "recovery_share": 0, "arrival_share": 0},
}

ROWS = {
    "room": {f"seed{seed}": Training(FIRST_ROOM, "3M", {"seed": seed}, until="success=0.95") for seed in range(3)},
    "whole": {
        "general": Training(
            DEMONSTRATIONS / f"{MONTEZUMA}_general_level_1.json", "26M", FROM_PIXELS | {"knowledge": False}
        ),
        "domain-0": Training(SHORT_LEVEL_1, "20M", FROM_PIXELS | {"seed": 1}),
        "domain-1": Training(TWO_LEVELS, "5.5M", FROM_PIXELS, start_from="domain-0"),
        "domain-2": Training(TWO_LEVELS, "14.9M", CAREFUL, start_from="domain-1"),
        "domain-3": Training(TWO_LEVELS, "14M", POLISHING, start_from="domain-2"),
        "domain-4": Training(TWO_LEVELS, "16M", POLISHING, start_from="domain-3"),
        "domain": Training(INTO_LEVEL_3, "30M", POLISHING, start_from="domain-4"),
        "pitfall-1": Training(TREASURES, "17.3M", FROM_PIXELS),
        "pitfall-2": Training(
            TREASURES,
            "7.7M",
            CAREFUL | FOR_PITFALL | {"retry_share": 0.7},
            start_from="pitfall-1",
        ),
        "pitfall": Training(TREASURES, "12.6M", POLISHING | FOR_PITFALL, start_from="pitfall-2"),
    },
    "four": {
        "private_eye": Training(DEMONSTRATIONS / "private_eye.json", "3M", {"obs": "pixels"}),
        "venture": Training(DEMONSTRATIONS / "venture.json", "4.4M", {"obs": "pixels"}),
        "gravitar": Training(DEMONSTRATIONS / "gravitar.json", "5M", {"obs": "pixels"}),
        "ms_pacman": Training(DEMONSTRATIONS / "ms_pacman.json", "5.1M", {"obs": "pixels"}),
    },
    "level1-ablations": {
        "control-timers": Training(SHORT_LEVEL_1, "2M", {"shortening": 0}, episodes=30),
        "without-timers": Training(SHORT_LEVEL_1, "2M", {"shortening": 0} | WITHOUT["timers"], episodes=30),
    },
    "level1": {"seed0": Training(LEVEL_1, "20M")},
    "agents": {
        agent: Training(FIRST_ROOM, "5M", {"agent": agent}, until="success=0.7")
        for agent in ("count", "rnd", "noisy-dqn")
    },
    "ablations": {
        f"without-{idea}": Training(FIRST_ROOM, "1M", off | {"seed": 100}, episodes=30) for idea, off in WITHOUT.items()
    },
}


def explored(search: Search, seed: int, bench: Bench) -> Path:
    """The trials of a row share their searches."""
    shared = replace(bench, folder=bench.folder.with_name(f"{search.game}-explored-{seed}"))
    shared.job(goexplore.run, search.game, "10M", until=search.until, smoke_frames=20_000, seed=seed)
    return shared.folder


def measure(training: Training, bench: Bench, device: str) -> Result:
    seed = training.settings.get("seed", 0)
    # Preparing a game's demonstration alone would take too long for a smoke run.
    training = bench.shrink(
        training, to=Training(Search("FrozenLake-v1", "score=1"), "", {"seed": seed, "shortening": 0})
    )
    source = explored(training.source, seed, bench) if isinstance(training.source, Search) else training.source
    summary = bench.job(
        goexplore.robustify,
        source,
        training.frames,
        until=training.until,
        smoke_frames=2000,
        settings=training.settings,
        start_from=training.start_from and bench.folder.with_name(training.start_from),
        device=device,
    )
    for each in summary["demonstrations"]:
        del each["source"]  # a path on this machine
    kept = pick(summary, "frames", "seconds", "demonstrations", "evaluations", "stages", "settings", "versions")
    return bench.evaluate(training.episodes) | kept | {"device": device}


TRIALS = {f"{row}/{name}": partial(measure, each) for row in ROWS for name, each in ROWS[row].items()}

main = command(__doc__, "robustify", TRIALS, click.Option(["--device"], default="cpu", show_default=True), resumes=True)

if __name__ == "__main__":
    main()
