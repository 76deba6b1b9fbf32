"""How good a policy Phase 2 trains in how many frames. Each trial explores, trains, and evaluates."""

from pathlib import Path
from typing import Any, NamedTuple

import click

import goexplore
from benchmarks import results

MONTEZUMA = "montezuma_revenge"
DEMONSTRATIONS = results.DATA / "demonstrations"


class Search(NamedTuple):
    game: str
    until: str


class Trial(NamedTuple):
    source: Search | Path
    frames: str
    settings: dict[str, Any] = {}  # noqa: RUF012 (never changed)
    episodes: int = 100
    until: str | None = None
    start_from: str | None = None  # another trial, as ROW/NAME, whose policy it trains further


FIRST_ROOM, LEVEL_1 = Search(MONTEZUMA, "score=400"), DEMONSTRATIONS / f"{MONTEZUMA}_level_1.json"
SHORT_LEVEL_1 = DEMONSTRATIONS / f"{MONTEZUMA}_level_1_short.json"
FROM_PIXELS = {"obs": "pixels", "shortening": 0}  # for a demonstration that has been shortened as a whole
TWO_LEVELS, TREASURES = DEMONSTRATIONS / f"{MONTEZUMA}_two_levels.json", DEMONSTRATIONS / "pitfall_seven_treasures.json"
INTO_LEVEL_3 = DEMONSTRATIONS / f"{MONTEZUMA}_into_level_3.json"
# For a policy that knows its way: first to wait at a hazard, and then to meet the states of its own whole episodes.
CAREFUL = FROM_PIXELS | {"gamma": 0.99, "failure_penalty": 1}
POLISHING = CAREFUL | {"arrival_share": 0.95, "frontier": 0, "averaging": 200}
FOR_PITFALL = {"gae_lambda": 0.8, "vf_coef": 0.2, "imitation_weight": 0.03}

# Each idea, switched off.
WITHOUT = {
    "nothing": {},
    "everything": {"method": "paper"},
    "shortening": {"shortening": 0},
    "shaping": {"progress_reward": 0},
    "timers": {"timing_blind": False},
    "stages": {"stage_steps": 27_000},
    "retries": {"retry_share": 0, "recovery_share": 0, "arrival_share": 0},
}

ROWS = {
    "room": {f"seed{seed}": Trial(FIRST_ROOM, "3M", {"seed": seed}, until="success=0.95") for seed in range(3)},
    "whole": {
        "general": Trial(
            DEMONSTRATIONS / f"{MONTEZUMA}_general_level_1.json", "26M", FROM_PIXELS | {"knowledge": False}
        ),
        "domain-0": Trial(SHORT_LEVEL_1, "20M", FROM_PIXELS | {"seed": 1}),
        "domain-1": Trial(TWO_LEVELS, "5.5M", FROM_PIXELS, start_from="whole/domain-0"),
        "domain-2": Trial(TWO_LEVELS, "14.9M", CAREFUL, start_from="whole/domain-1"),
        "domain-3": Trial(TWO_LEVELS, "14M", POLISHING, start_from="whole/domain-2"),
        "domain-4": Trial(TWO_LEVELS, "16M", POLISHING, start_from="whole/domain-3"),
        "domain": Trial(INTO_LEVEL_3, "30M", POLISHING, start_from="whole/domain-4"),
        "pitfall-1": Trial(TREASURES, "17.3M", FROM_PIXELS),
        "pitfall-2": Trial(
            TREASURES,
            "7.7M",
            CAREFUL | FOR_PITFALL | {"retry_share": 0.7, "anneal_to": 0.5},
            start_from="whole/pitfall-1",
        ),
        "pitfall": Trial(TREASURES, "12.6M", POLISHING | FOR_PITFALL, start_from="whole/pitfall-2"),
    },
    "four": {
        "private_eye": Trial(DEMONSTRATIONS / "private_eye.json", "3M", {"obs": "pixels"}),
        "venture": Trial(DEMONSTRATIONS / "venture.json", "4.4M", {"obs": "pixels"}),
        "gravitar": Trial(DEMONSTRATIONS / "gravitar.json", "5M", {"obs": "pixels"}),
        "ms_pacman": Trial(DEMONSTRATIONS / "ms_pacman.json", "5.1M", {"obs": "pixels"}),
    },
    "level1-ablations": {
        "control-timers": Trial(SHORT_LEVEL_1, "2M", {"shortening": 0}, episodes=30),
        "without-timers": Trial(SHORT_LEVEL_1, "2M", {"shortening": 0} | WITHOUT["timers"], episodes=30),
    },
    "level1": {"seed0": Trial(LEVEL_1, "20M")},
    "agents": {
        agent: Trial(FIRST_ROOM, "5M", {"agent": agent}, until="success=0.7") for agent in ("count", "rnd", "noisy-dqn")
    },
    "ablations": {
        f"without-{idea}": Trial(FIRST_ROOM, "1M", off | {"seed": 100}, episodes=30) for idea, off in WITHOUT.items()
    },
}


def train(trial: Trial, directory: Path, workers: int | None, device: str | None) -> None:
    source = trial.source
    if isinstance(source, Search):
        seed = trial.settings.get("seed", 0)
        search, source = source, directory.parent / f"{source.game}-explored-{seed}"
        if not source.exists():
            goexplore.run(search.game, out=source, frames=1, workers=workers, settings={"seed": seed})
        goexplore.resume(source, frames="10M", until=search.until, workers=workers, progress=True)
    shared: dict[str, Any] = {"frames": trial.frames, "workers": workers, "device": device, "progress": True}
    shared["until"] = trial.until
    if directory.exists():
        goexplore.resume(directory, **shared)
    else:
        start = trial.start_from and directory.parents[1] / trial.start_from
        goexplore.robustify(source, out=directory, settings=trial.settings, start_from=start, **shared)


def measure(trial: Trial, directory: Path, workers: int | None) -> dict[str, Any]:
    summary = goexplore.inspect(directory)
    for each in summary["demonstrations"]:
        del each["source"]  # a path on this machine
    kept = ("frames", "seconds", "demonstrations", "evaluations", "stages", "settings", "versions")
    scores = goexplore.evaluate(directory, episodes=trial.episodes, workers=workers, progress=True)
    return scores | {name: summary[name] for name in kept}


@click.command(help=__doc__)
@click.argument("row", type=click.Choice(list(ROWS)))
@click.option("--only", default="", help="Run the trials whose name contains this.")
@click.option("--runs", type=Path, default="runs/benchmarks/robustify", help="Jobs found here are resumed.")
@click.option("--workers", type=int)
@click.option("--device", default="cpu")
def main(row: str, only: str, runs: Path, workers: int | None, device: str) -> None:
    for name, trial in ROWS[row].items():
        if only in name:
            train(trial, runs / row / name, workers, device)
            results.save(f"robustify/{row}/{name}", measure(trial, runs / row / name, workers) | {"device": device})


if __name__ == "__main__":
    main()
