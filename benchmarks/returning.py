"""Go-Explore with no restores. Each trial runs `--return policy`, and then evaluates."""

from pathlib import Path
from typing import Any, NamedTuple

import click

import goexplore
from benchmarks import results


class Trial(NamedTuple):
    env: str
    frames: str
    settings: dict[str, Any]
    seeds: int = 3


ROWS = {
    "two-arms": Trial("goexplore/TwoArms-v0", "120k", {"stickiness": 0.25}),
    "vault": Trial("examples/slippery_vault.py:make_env", "50k", {}),
    "montezuma": Trial("montezuma_revenge", "30M", {}, seeds=1),
}
_FURTHEST = """SELECT length, times_reached, returns.times_chosen FROM cells JOIN returns ON cell = id
    ORDER BY length DESC LIMIT 2"""


@click.command(help=__doc__)
@click.argument("row", type=click.Choice(list(ROWS)))
@click.option("--runs", type=Path, default="runs/benchmarks/returning", help="Jobs found here are resumed.")
@click.option("--workers", type=int)
def main(row: str, runs: Path, workers: int | None) -> None:
    trial = ROWS[row]
    for seed in range(trial.seeds):
        directory = runs / row / f"seed{seed}"
        if not directory.exists():
            goexplore.run(trial.env, out=directory, returning="policy", frames=1, seed=seed, settings=trial.settings)
        goexplore.resume(directory, frames=trial.frames, workers=workers, trust=True, progress=True)
        summary, played = goexplore.inspect(directory), goexplore.evaluate(directory, workers=workers, trust=True)
        measured = {name: summary[name] for name in ("frames", "seconds", "cells", "rooms", "best_cell", "settings")}
        measured |= {name: played[name] for name in ("scores", "mean", "arrived")}
        results.save(f"returning/{row}/seed{seed}", measured | {"furthest": goexplore.query(directory, _FURTHEST)[1]})


if __name__ == "__main__":
    main()
