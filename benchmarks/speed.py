"""Whole commands beside a bare emulator loop on the same cores. Run it on a quiet machine."""

from statistics import fmean, median

import click

import goexplore
from benchmarks.harness import MONTEZUMA, Bench, Result, command
from benchmarks.timing import bare_speed, time_command, workers_flag
from goexplore.units import parse_count

RUNS = {"domain": ["--cells", "domain"], "downscaled": ["--cells", "downscale", "--set", "retune=true"]}
REPEATS = 5  # of a quick command


def median_seconds(bench: Bench, *arguments: object) -> float:
    return round(median(time_command(*arguments).seconds for _ in bench.some(range(REPEATS))), 2)


def measure(bench: Bench, frames: str) -> Result:
    budget = parse_count(bench.frames(frames), "frames")
    measured: Result = {"frames": budget, "help_seconds": median_seconds(bench, "--help")}
    before = bare_speed(bench)
    for name in bench.some(RUNS):
        run = bench.folder / name
        cost = time_command("run", MONTEZUMA, "--out", run, "--frames", budget, *RUNS[name], *workers_flag(bench))
        after = bare_speed(bench)
        summary = goexplore.inspect(run)
        speed = summary["frames"] / cost.seconds
        measured[name] = {
            "frames_a_second": round(speed),
            "bare_before_and_after": [round(before), round(after)],
            "share_of_bare": round(speed / fmean([before, after]), 3),
            "cells": summary["cells"],
            "bytes_a_cell": round((run / "archive.db").stat().st_size / summary["cells"]),
            "inspect_seconds": median_seconds(bench, "inspect", run),
        }
        before = after
    return measured


main = command(__doc__, "", {"speed": measure}, click.Option(["--frames"], default="2M", show_default=True))

if __name__ == "__main__":
    main()
