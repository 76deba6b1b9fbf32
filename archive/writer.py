"""The one writer of a job: it holds the lock, and stores each change in a single transaction."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, update

from archive import database, layout, schema
from archive.folder import Folder, hold
from archive.memory import Counters
from archive.postgres.address import Address
from archive.reader import open_reader, read_job, read_job_as_stored
from archive.rows import all_rows, put_rows
from archive.views import update_views
from goexplore.errors import GoExploreError


class Writer(NamedTuple):
    folder: Folder
    transact: database.Transact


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
        with database.database_in(directory, server).creating() as connection:
            layout.write_origin(directory)
            database.migrate(connection)
            fresh = {"id": 1, "created": datetime.now(UTC).isoformat(timespec="seconds"), "seconds": 0}
            connection.execute(insert(schema.job).values(fresh | job))
            yield connection


def copy_database(source: Path, target: Path, server: Address | None) -> None:
    """As it stood at one commit, even if the job is running. The copy may be of either kind."""
    with open_reader(source) as reader, create_job(target, server, **reader.job._asdict()) as connection:
        for table in schema.metadata.sorted_tables:
            if table is not schema.job:
                put_rows(connection, table, (row._asdict() for row in all_rows(reader.connection, table)))
        if reader.job.kind == "explore":
            update_views(connection, Counters.of_stored(reader.job.counters))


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
    with hold(directory) as folder, found.writing(say) as transact:
        if transact(lambda connection: database.check_format(connection, found)) < schema.FORMAT:
            transact(database.migrate)
        if transact(_upgrade_job):
            found.purge()
        yield Writer(folder, transact)
