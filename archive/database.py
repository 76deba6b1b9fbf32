"""What a job's database can do, whether it is a SQLite file or a PostgreSQL schema, and which a folder has."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sqlalchemy import Connection, inspect, text

from archive import schema
from archive.layout import FILE_NAME as FILE_NAME
from archive.layout import PHASE_2, POINTER_NAME
from archive.postgres.address import Address, read_pointer
from goexplore.errors import GoExploreError

T = TypeVar("T")
Result = tuple[list[str], Iterator[tuple[Any, ...]]]  # column names, and rows that are found as they are read


class Transact(Protocol):
    def __call__(self, work: Callable[[Connection], T]) -> T:
        """Do the work in one transaction. It is called again if a lost connection has undone it."""


class Database(Protocol):
    """As text, it is a name for messages."""

    forbid_writing: str  # the statement after which a reader's connection can change nothing

    def creating(self) -> AbstractContextManager[Connection]:
        """A transaction in an empty database, which becomes the folder's only if the block succeeds."""

    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that is never committed. Every read sees the same commit."""

    def writing(self, say: Callable[[str], None]) -> AbstractContextManager[Transact]:
        """`say` is told when it waits for a server."""

    def purge(self) -> None:
        """Leave no trace in the job's folder of what has been overwritten."""

    def query(self, connection: Connection, sql: str) -> AbstractContextManager[Result]:
        """Run one statement of the user's, and refuse any that writes."""


def holds_job(directory: Path) -> bool:
    return (directory / FILE_NAME).is_file() or (directory / POINTER_NAME).is_file()


def server_of(directory: Path) -> Address | None:
    return None if (directory / FILE_NAME).is_file() else read_pointer(directory)[0]


def locate(directory: Path) -> Database:
    if directory.is_file():
        raise GoExploreError(f"{directory} is a file, not a run. Give the folder that holds {FILE_NAME}.")
    if not holds_job(directory):
        raise GoExploreError(f"There is no run in {directory}: {directory / FILE_NAME} does not exist.")
    return database_in(directory, server_of(directory))


def database_in(directory: Path, server: Address | None) -> Database:
    """It need not exist yet."""
    if server is None:
        from archive.sqlite import SqliteFile  # Both kinds import this module.

        return SqliteFile(directory / FILE_NAME)

    from archive.postgres.database import Schema  # needs the extra

    return Schema(server, directory)


def reach_server(url: str | None) -> Address | None:
    """The PostgreSQL database at `url`, once it is known to take new jobs. None stands for SQLite."""
    if url is None:
        return None
    address = Address.of_url(url)

    from archive.postgres.database import choose_server

    choose_server(address, for_new_jobs=True)
    return address


def trust_servers(*directories: str | os.PathLike[str]) -> None:
    """Accept for good the servers that these jobs and their Phase 2 name, once each has let the user in."""
    for folder in (Path(directory, inner) for directory in directories for inner in ("", PHASE_2)):
        if holds_job(folder) and (address := server_of(folder)):
            from archive.postgres.database import choose_server

            choose_server(address)


def check_format(connection: Connection, database: Database) -> int:
    """Returns the format. Formats only add, so an older one is read as it is, and migrated only to be written."""
    if not {"alembic_version", schema.job.name} <= set(inspect(connection).get_table_names()):
        raise GoExploreError(f"{database} is not a goexplore archive.")
    found = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if found not in map(str, range(1, schema.FORMAT + 1)):
        raise GoExploreError(
            f"{database} has format {found}, from a newer goexplore; this one reads format {schema.FORMAT}. "
            "Upgrade goexplore to open it."
        )
    return int(found)


def migrate(connection: Connection) -> None:
    from alembic import command, config  # slow to import, and readers never need it

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(settings, "head")
