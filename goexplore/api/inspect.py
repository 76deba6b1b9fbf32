"""Reading a job without the emulator: as a summary, by SQL, or as pandas tables."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archive.database import Result
from archive.reader import Reader, open_reader
from goexplore import registry
from goexplore.api.folders import Location, phase_2_of, trust_servers
from goexplore.errors import GoExploreError
from goexplore.views.facts import for_json, read_facts

if TYPE_CHECKING:
    import pandas


def _open(directory: Location, trust: bool) -> AbstractContextManager[Reader]:
    trust_servers(trust, directory)
    return open_reader(Path(directory))


def inspect(directory: Location, *, cell: int | None = None, trust: bool = False) -> dict[str, Any]:
    """A job's summary, or one cell. The keys are those of `goexplore inspect --json`."""
    with _open(directory, trust) as reader:
        if cell is not None:
            return for_json(reader.cell(cell))
        facts = read_facts(reader)
        if reader.job.kind == "explore":
            phase_2 = phase_2_of(reader.directory)
            facts |= {"fingerprint": reader.fingerprint(), "robustify": phase_2 and inspect(phase_2)}
        return facts


def query(directory: Location, sql: str, *, trust: bool = False) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names and rows of one read-only SQL statement."""
    with _open(directory, trust) as reader:
        return reader.query(sql)


@contextmanager
def streamed_query(directory: Path, sql: str, trust: bool = False) -> Iterator[Result]:
    with _open(directory, trust) as reader, reader.database.query(reader.connection, sql) as result:
        yield result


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
        try:
            import pandas
        except ImportError:
            raise GoExploreError(
                "Run's tables need the extra `pandas`. In goexplore's folder: pip install '.[pandas]'"
            ) from None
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
    with _open(directory, trust) as reader:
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
