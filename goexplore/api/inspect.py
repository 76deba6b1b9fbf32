"""Reading a job without the emulator: as a summary, by SQL, or as pandas tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archive.database import Result
from archive.memory import replay_verdict
from archive.reader import Reader, open_reader
from goexplore import registry
from goexplore.api.folders import Location, phase_2_of, trust_servers
from goexplore.errors import GoExploreError
from goexplore.units import plain_number
from goexplore.views.policies import best_evaluation, success_rule

if TYPE_CHECKING:
    import pandas


def inspect(directory: Location, *, cell: int | None = None, trust: bool = False) -> dict[str, Any]:
    """A job's summary, or one cell. The keys are those of `goexplore inspect --json`."""
    trust_servers(trust, directory)
    with open_reader(Path(directory)) as reader:
        if cell is not None:
            row = reader.cell(cell)
            return row | {"score": None if row["score"] is None else plain_number(row["score"])}
        job = reader.job
        return {
            "directory": str(directory),
            "database": str(reader.database),
            "kind": job.kind,
            "env": job.env,
            "frames": job.counters["frames"],
            "seconds": round(job.seconds, 1),
            **dict.fromkeys(("cells", "best_score", "rooms", "level", "fingerprint")),
            **{"explore": _exploration, "robustify": _training, "solve": _solving, "train": _baseline}[job.kind](
                reader
            ),
            "created": job.created,
            "limits": job.limits,
            "settings": job.settings,
            "versions": job.versions,
        }


def query(directory: Location, sql: str, *, trust: bool = False) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names and rows of one read-only SQL statement."""
    trust_servers(trust, directory)
    with open_reader(Path(directory)) as reader:
        return reader.query(sql)


@contextmanager
def streamed_query(directory: Path, sql: str, trust: bool = False) -> Iterator[Result]:
    trust_servers(trust, directory)
    with open_reader(directory) as reader, reader.database.query(reader.connection, sql) as result:
        yield result


def _exploration(reader: Reader) -> dict[str, Any]:
    best = reader.best_record()
    latest = reader.rows("SELECT rooms, level FROM progress ORDER BY frames DESC LIMIT 1")
    counters, phase_2 = reader.job.counters, phase_2_of(reader.directory)
    replays = replay_verdict(counters, reader.records().values())
    return {
        "cells": reader.cell_count(),
        "best_score": None if replays is False else plain_number(best["score"]),
        "best_length": best["length"],
        "best_replays": replays,
        **(latest[0] if latest else {}),
        "fingerprint": reader.fingerprint(),
        **{name: counters[name] for name in ("overhead_frames", "rollouts", "redone_rollouts", "resolution")},
        "restoring": counters["restoring"] or "own",
        "best_cell": reader.cell(counters["best_cell"]) if reader.job.returns_by_policy else None,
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
        **_evaluations(reader),
        **{name: reader.job.counters[name] for name in ("steps_left", "success")},
    }


def _solving(reader: Reader) -> dict[str, Any]:
    layouts = reader.rows("SELECT * FROM layouts ORDER BY id")
    return {
        "layouts": [row | {"score": plain_number(row["score"]), "solved": bool(row["solved"])} for row in layouts],
        **_evaluations(reader),
        **{name: reader.job.counters[name] for name in ("search_frames", "success")},
    }


def _evaluations(reader: Reader) -> dict[str, Any]:
    best = best_evaluation(reader)
    return {
        "evaluations": reader.rows("SELECT * FROM evaluations ORDER BY frames"),
        "best_evaluation": best and best["frames"],
        "success_rule": success_rule(reader.job),
    }


def _baseline(reader: Reader) -> dict[str, Any]:
    return {name: reader.job.counters[name] for name in ("episodes", "mean")}


@dataclass(frozen=True)
class Run:
    """A job's folder, which any function takes in its place. Each method reads the latest commit."""

    directory: Path

    def __fspath__(self) -> str:
        return str(self.directory)

    def summary(self) -> dict[str, Any]:
        """What `goexplore inspect --json` prints."""
        return inspect(self.directory)

    def query(self, sql: str) -> "pandas.DataFrame":
        """The rows of one read-only SQL statement."""
        import pandas

        columns, rows = query(self.directory, sql)
        return pandas.DataFrame(rows, columns=columns)

    def cells(self) -> "pandas.DataFrame":
        """A row for each cell, with a column for each feature."""
        return self.query("SELECT * FROM cells ORDER BY id")

    def progress(self) -> "pandas.DataFrame":
        """Cells, rooms and the best score against frames. For a policy's training: its measures, one to a column."""
        if self.query("SELECT kind FROM run")["kind"][0] == "explore":
            return self.query("SELECT * FROM progress ORDER BY frames")
        return self.query("SELECT * FROM measures").pivot(index="frames", columns="name", values="value").reset_index()


def open_run(
    directory: Location,
    *,
    env: object = None,
    cells: object = None,
    selector: object = None,
    explorer: object = None,
    trust: bool = False,
) -> Run:
    """Open a job for reading. If it was given functions from Python in another process, give them again here."""
    trust_servers(trust, directory)
    with open_reader(Path(directory)) as reader:
        stored = reader.job.settings | {"env": reader.job.env}
    for role, thing in {"env": env, "cells": cells, "selector": selector, "explorer": explorer}.items():
        if thing is None:
            continue
        if not str(stored.get(role)).startswith(registry.IN_MEMORY) or not callable(thing):
            raise GoExploreError(
                f"{role} takes a function, and only if the job was given one. It has {stored.get(role)}."
            )
        registry.share(thing, stored[role])
    return Run(Path(directory))
