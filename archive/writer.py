"""The one writer of a job: it holds the lock, and stores each change in a single transaction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from sqlalchemy import Connection, insert, update

from archive import database, schema
from archive.postgres.address import Address
from goexplore.errors import GoExploreError

LOCK_NAME = "writer.lock"

T = TypeVar("T")


@dataclass
class Writer:
    directory: Path
    _session: database.Session

    def transact(self, work: Callable[[Connection], T]) -> T:
        """Do the work in one transaction. It is called again if a lost connection has undone it."""
        return self._session.transact(work)


def update_job(connection: Connection, **columns: Any) -> None:
    connection.execute(update(schema.job).values(**columns))


@contextmanager
def _lock(directory: Path) -> Iterator[None]:
    """The system drops this lock with its process, so a crash leaves nothing to clean up."""
    lock = FileLock(directory / LOCK_NAME, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise GoExploreError(f"Another process is writing to {directory}. Stop it first.") from None
    try:
        yield
    finally:
        lock.release()


def refuse_existing(directory: Path) -> None:
    if database.holds_job(directory):
        raise GoExploreError(
            f"{directory} already holds a run. Continue it with `goexplore resume`, or choose another --out."
        )
    if directory.is_file():
        raise GoExploreError(f"{directory} is a file. Choose a folder for --out.")


@contextmanager
def create_job(directory: Path, server: Address | None = None, **job: Any) -> Iterator[Connection]:
    """Make a job's database. It becomes the folder's only when whole, with whatever the caller adds."""
    refuse_existing(directory)
    directory.mkdir(parents=True, exist_ok=True)
    with _lock(directory):
        refuse_existing(directory)
        with database.for_new_job(directory, server).creating() as connection:
            database.migrate(connection)
            fresh = {"id": 1, "created": datetime.now(UTC).isoformat(timespec="seconds"), "seconds": 0}
            connection.execute(insert(schema.job).values(fresh | job))
            yield connection


@contextmanager
def open_writer(directory: Path, say: Callable[[str], None]) -> Iterator[Writer]:
    """`say` is told when it waits for a server."""
    found = database.locate(directory)
    with _lock(directory), found.writing(say) as session:
        session.transact(lambda connection: database.check_format(connection, found))
        yield Writer(directory, session)
