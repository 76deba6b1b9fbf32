"""Reading a job without the emulator."""

from pathlib import Path
from typing import Any

from archive.memory import best_record
from archive.reader import Reader, open_reader
from goexplore.api.folders import Location, phase_2_of
from goexplore.quantities import plain_number


def inspect(directory: Location, *, cell: int | None = None) -> dict[str, Any]:
    """A job's summary, or one cell. The keys are those of `goexplore inspect --json`."""
    with open_reader(Path(directory)) as reader:
        if cell is not None:
            row = reader.cell(cell)
            return row | {"score": plain_number(row["score"])}
        job = reader.job
        return {
            "directory": str(directory),
            "database": str(reader.database),
            "kind": job.kind,
            "env": job.env,
            "frames": job.counters["frames"],
            "seconds": round(job.seconds, 1),
            **dict.fromkeys(("cells", "best_score", "rooms", "level", "fingerprint")),
            **{"explore": _exploration, "robustify": _training, "train": _baseline}[job.kind](reader),
            "created": job.created,
            "limits": job.limits,
            "settings": job.settings,
            "versions": job.versions,
        }


def query(directory: Location, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names and rows of one read-only SQL statement."""
    with open_reader(Path(directory)) as reader:
        return reader.query(sql)


def _exploration(reader: Reader) -> dict[str, Any]:
    records = {row["name"]: row for row in reader.rows("SELECT * FROM best")}
    best = records[best_record({name: row["score"] for name, row in records.items()})]
    latest = reader.rows("SELECT rooms, level FROM progress ORDER BY frames DESC LIMIT 1")
    counters, phase_2 = reader.job.counters, phase_2_of(reader.directory)
    return {
        "cells": reader.cell_count(),
        "best_score": plain_number(best["score"]),
        "best_length": best["length"],
        **(latest[0] if latest else {}),
        "fingerprint": reader.fingerprint(),
        **{name: counters[name] for name in ("overhead_frames", "rollouts", "redone_rollouts", "resolution")},
        "restoring": counters["restoring"] or "own",
        "robustify": phase_2 and inspect(phase_2),
    }


def _training(reader: Reader) -> dict[str, Any]:
    demonstrations = reader.rows("SELECT * FROM demonstrations ORDER BY id")
    return {
        "demonstrations": [row | {"score": plain_number(row["score"])} for row in demonstrations],
        "stages": reader.rows(
            "SELECT stage, demonstration, first, goal, start, success_rate FROM curriculum "
            "WHERE frames = (SELECT max(frames) FROM curriculum) ORDER BY stage"
        ),
        "evaluations": reader.rows("SELECT * FROM evaluations ORDER BY frames"),
        **{name: reader.job.counters[name] for name in ("steps_left", "success")},
    }


def _baseline(reader: Reader) -> dict[str, Any]:
    return {name: reader.job.counters[name] for name in ("episodes", "mean")}
