"""A long run of Montezuma's Revenge whose coordinator is killed at random moments.

It fails unless sampled cells replay afterwards, and memory and storage have grown with the archive and not with time.
If the benchmark itself is interrupted, the same command goes on from there.
"""

import json
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click
import psutil

import goexplore
from archive.database import holds_job, server_of
from benchmarks.harness import MONTEZUMA, Bench, Result, command, pick
from benchmarks.timing import command_line, workers_flag
from goexplore.units import parse_count

# Bytes: a few times what a cell takes, and what a run with none does.
_MEMORY_A_CELL, _MEMORY_AT_FIRST = 4000, 250e6
_STORAGE_A_CELL, _STORAGE_AT_FIRST = 1200, 20e6
_POLLING_SECONDS = 1
_SCHEMA_BYTES = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
    WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace"""


class Life(NamedTuple):
    """One process, at its end."""

    frames: int
    cells: int
    seconds: int
    memory_bytes: int  # the coordinator's most
    worker_bytes: int  # the largest local worker's most
    stored_bytes: int
    killed: bool


def progress(directory: Path) -> tuple[int, int]:
    sql = "SELECT frames, cells FROM progress ORDER BY frames DESC LIMIT 1"
    rows = goexplore.query(directory, sql)[1] if holds_job(directory) else []
    return rows[0] if rows else (0, 0)


def stored_bytes(directory: Path) -> int:
    if server_of(directory):
        return int(goexplore.query(directory, _SCHEMA_BYTES)[1][0][0])
    return sum(path.stat().st_size for path in directory.glob("archive.db*"))


def live(arguments: list[object], directory: Path, kill_at: float, rng: random.Random) -> Life:
    """Run a command until it ends, or kill it soon after it has saved that many frames."""
    began = time.monotonic()
    frames_before, _ = progress(directory)
    memory = worker = 0
    process = psutil.Popen(command_line(*arguments), stdout=subprocess.DEVNULL)
    try:
        while process.poll() is None and progress(directory)[0] <= max(kill_at, frames_before):
            with suppress(psutil.NoSuchProcess):
                memory = max(memory, process.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in process.children())])
            time.sleep(_POLLING_SECONDS)
        with suppress(psutil.TimeoutExpired):
            process.wait(rng.uniform(0, 2))  # anywhere between two commits, or within one
        status = process.poll()
        stored = stored_bytes(directory)
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()
    if status:
        raise SystemExit(f"goexplore {arguments[0]} failed.")
    return Life(*progress(directory), round(time.monotonic() - began), memory, worker, stored, killed=status is None)


def faults_of(lives: list[Life]) -> list[str]:
    faults = []
    for life in lives:
        if life.memory_bytes > _MEMORY_AT_FIRST + _MEMORY_A_CELL * life.cells or life.worker_bytes > _MEMORY_AT_FIRST:
            faults.append(f"Memory outgrew the archive: {life}")
        if life.stored_bytes > _STORAGE_AT_FIRST + _STORAGE_A_CELL * life.cells:
            faults.append(f"Storage outgrew the archive: {life}")
    return faults


def measure(bench: Bench, frames: str, kills: int, sample: int, db: str | None, ray: str | None) -> Result:
    out = bench.folder
    total = parse_count(bench.frames(frames), "frames")
    start = ["run", MONTEZUMA, "--frames", total, "--out", out, *(["--db", db] if db else [])]
    where = [*workers_flag(bench), *(["--ray", ray] if ray else [])]
    rng = random.Random(0)
    moments = [*sorted(rng.uniform(0, total) for _ in bench.some(range(kills))), float("inf")]
    record = out / "lives.json"
    lives = [Life(*row) for row in json.loads(record.read_text())] if record.exists() else []
    for kill_at in moments[len(lives) :]:
        arguments = ["resume", out] if holds_job(out) else start
        lives.append(live([*arguments, *where], out, kill_at, rng))
        record.write_text(json.dumps(lives))
        print(lives[-1], file=sys.stderr)
    verified = goexplore.verify(out, sample=bench.shrink(sample, to=3), progress=True)
    if faults := verified["mismatches"] + faults_of(lives):
        raise SystemExit("\n".join(faults))
    return {
        **pick(goexplore.inspect(out), "frames", "seconds", "cells", "level", "rooms", "best_score", "fingerprint"),
        "database": "postgres" if db else "sqlite",
        "on_ray": bool(ray),
        "kills": sum(life.killed for life in lives),
        "verified_cells": verified["cells"],
        "columns": Life._fields,
        "lives": lives,
    }


main = command(
    __doc__,
    "",
    {"soak": measure},
    click.Option(["--frames"], default="50M", show_default=True),
    click.Option(["--kills"], default=20, show_default=True),
    click.Option(["--sample"], default=1000, show_default=True, help="Cells to verify."),
    click.Option(["--db"], metavar="URL"),
    click.Option(["--ray"], metavar="ADDRESS"),
    resumes=True,
)

if __name__ == "__main__":
    main()
