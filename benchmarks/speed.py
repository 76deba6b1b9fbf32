"""Whole commands beside a bare emulator loop on the same cores. Run it on a quiet machine."""

import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
from ale_py import ALEInterface, LoggerMode, roms

import goexplore
from benchmarks import results
from goexplore.units import parse_count
from goexplore.workers.pool import worker_count

GAME = "montezuma_revenge"
RUNS = {"domain": ["--cells", "domain"], "downscaled": ["--cells", "downscale", "--set", "retune=true"]}

_BARE_SECONDS = 10


def bare_loop(seed: int) -> float:
    """Frames a second of nothing but the emulator, under held random actions."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale, rng = ALEInterface(), random.Random(seed)
    ale.setFloat("repeat_action_probability", 0.0)
    ale.loadROM(roms.get_rom_path(GAME))
    actions, first = ale.getMinimalActionSet(), ale.cloneState()
    frames, began = 0, time.perf_counter()
    while time.perf_counter() - began < _BARE_SECONDS:
        action = rng.choice(actions)
        for _ in range(32):
            ale.act(action)
        frames += 32
        if ale.lives() < 2:  # a game that is over skips its frames
            ale.restoreState(first)
    return frames / (time.perf_counter() - began)


def bare_speed() -> float:
    cores = worker_count(None)
    with ProcessPoolExecutor(cores) as pool:
        return sum(pool.map(bare_loop, range(cores)))


def median_seconds(*arguments: object) -> float:
    return round(statistics.median(results.time_command(*arguments).seconds for _ in range(5)), 2)


@click.command(help=__doc__)
@click.option("--frames", default="2M")
def main(frames: str) -> None:
    measured: dict[str, object] = {"frames": parse_count(frames, "frames"), "help_seconds": median_seconds("--help")}
    before = bare_speed()
    with tempfile.TemporaryDirectory() as folder:
        for name, flags in RUNS.items():
            run = Path(folder, name)
            seconds = results.time_command("run", GAME, "--out", run, "--frames", frames, *flags).seconds
            summary, after = goexplore.inspect(run), bare_speed()
            speed = summary["frames"] / seconds
            measured[name] = {
                "frames_a_second": round(speed),
                "bare_before_and_after": [round(before), round(after)],
                "share_of_bare": round(speed / statistics.mean([before, after]), 3),
                "cells": summary["cells"],
                "bytes_a_cell": round((run / "archive.db").stat().st_size / summary["cells"]),
                "inspect_seconds": median_seconds("inspect", run),
            }
            before = after
    results.save("speed", measured)


if __name__ == "__main__":
    main()
