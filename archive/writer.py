"""The one writer of a job: it holds the lock, and stores each change in a single transaction."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, insert, update

from archive import database, layout, schema
from archive.folder import Folder, hold
from archive.postgres.address import Address
from archive.reader import read_job, read_job_as_stored
from goexplore.errors import GoExploreError

T = TypeVar("T")


@dataclass
class Writer:
    folder: Folder
    _session: database.Session

    def transact(self, work: Callable[[Connection], T]) -> T:
        """Do the work in one transaction. It is called again if a lost connection has undone it."""
        return self._session.transact(work)


def update_job(connection: Connection, **columns: Any) -> None:
    connection.execute(update(schema.job).values(**columns))


def refuse_existing(directory: Path) -> None:
    if database.holds_job(directory):
        raise GoExploreError(
            f"{directory} already holds a run. Continue it with `goexplore resume`, or choose another --out."
        )
    if os.path.lexists(directory) and not directory.is_dir():
        raise GoExploreError(f"{directory} is a file. Choose a folder for --out.")
    for path in layout.in_the_way(directory):
        raise GoExploreError(f"{path} exists already, and a job would write there. Choose another --out, or move it.")


@contextmanager
def create_job(directory: Path, server: Address | None = None, **job: Any) -> Iterator[Connection]:
    """Make a job's database. It becomes the folder's only when whole, with whatever the caller adds."""
    refuse_existing(directory)
    directory.mkdir(parents=True, exist_ok=True)
    with hold(directory):
        refuse_existing(directory)
        with database.for_new_job(directory, server).creating() as connection:
            layout.write_origin(directory)
            database.migrate(connection)
            fresh = {"id": 1, "created": datetime.now(UTC).isoformat(timespec="seconds"), "seconds": 0}
            connection.execute(insert(schema.job).values(fresh | job))
            yield connection


def _upgrade_job(connection: Connection) -> bool:
    """Says whether the stored job had an earlier form, in which it may have held secrets in clear."""
    job = read_job(connection)
    is_outdated = job != read_job_as_stored(connection)
    if is_outdated:
        update_job(connection, settings=job.settings, counters=job.counters)
    return is_outdated


@contextmanager
def open_writer(directory: Path, say: Callable[[str], None]) -> Iterator[Writer]:
    """`say` is told when it waits for a server."""
    found = database.locate(directory)
    with hold(directory) as folder, found.writing(say) as session:
        if session.transact(lambda connection: database.check_format(connection, found)) < schema.FORMAT:
            session.transact(database.migrate)
        if session.transact(_upgrade_job):
            session.purge()
        yield Writer(folder, session)
