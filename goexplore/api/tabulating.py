"""A job's views as pandas tables."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archive.errors import GoExploreError
from archive.reader import open_reader
from goexplore import names
from goexplore.api.folders import Location
from goexplore.api.inspecting import inspect, query

if TYPE_CHECKING:
    import pandas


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
    directory: Location, *, env: object = None, cells: object = None, selector: object = None, explorer: object = None
) -> Run:
    """Open a job for reading. If it was given functions from Python in another process, give them again here."""
    with open_reader(Path(directory)) as reader:
        stored = reader.job.settings | {"env": reader.job.env}
    for role, thing in {"env": env, "cells": cells, "selector": selector, "explorer": explorer}.items():
        if thing is None:
            continue
        if not str(stored.get(role)).startswith(names.IN_MEMORY) or not callable(thing):
            raise GoExploreError(
                f"{role} takes a function, and only if the job was given one. It has {stored.get(role)}."
            )
        names.share(thing, stored[role])
    return Run(Path(directory))
