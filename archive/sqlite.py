"""A job's database as a SQLite file in its folder."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, NullPool, create_engine, event
from sqlalchemy.exc import DatabaseError

from goexplore.errors import EMPTY_QUERY, READ_ONLY, GoExploreError

FILE_NAME = "archive.db"

T = TypeVar("T")

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


@dataclass
class _Session:
    path: Path
    connection: Connection

    def transact(self, work: Callable[[Connection], T]) -> T:
        with _storage_errors(self.path), self.connection.begin():
            return work(self.connection)


@dataclass
class SqliteFile:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def creating(self) -> Iterator[Connection]:
        draft = self.path.with_name(f"{self.path.name}.draft")
        for leftover in draft.parent.glob(f"{draft.name}*"):
            leftover.unlink()
        with _storage_errors(draft), _connect(draft, create=True) as connection:
            with connection.begin():
                yield connection
            # The log would not follow the rename. Closing empties it too, but hides a full disk.
            connection.connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
        draft.replace(self.path)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _storage_errors(self.path), _connect(self.path, read_only=True) as connection:
            yield connection

    @contextmanager
    def writing(self, say: Callable[[str], None]) -> Iterator[_Session]:
        with _storage_errors(self.path), _connect(self.path) as connection:
            yield _Session(self.path, connection)

    def query(self, connection: Connection, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """SQLite itself refuses everything but reading."""
        driver: Any = connection.connection.driver_connection
        # SQLite sets up a table-valued function on first use, by a step that looks like a write.
        driver.execute("SELECT * FROM json_each('[]'), json_tree('[]')").fetchall()
        driver.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY)
        driver.set_progress_handler(lambda: None, 100_000)  # lets Python notice Ctrl-C
        try:
            cursor = driver.execute(sql)
            if cursor.description is None:
                raise GoExploreError(EMPTY_QUERY)
            return [column[0] for column in cursor.description], cursor.fetchall()
        except sqlite3.Error as error:
            if "authoriz" in str(error) or "cannot modify" in str(error):
                raise GoExploreError(READ_ONLY) from error
            views = ", ".join(row[0] for row in driver.execute("SELECT name FROM sqlite_master WHERE type='view'"))
            raise GoExploreError(f"The query failed: {str(error).rstrip('.')}. The views are {views}.") from error
        finally:
            driver.set_authorizer(None)


def _connect(path: Path, *, create: bool = False, read_only: bool = False) -> Connection:
    # Readers open the file writable too, or SQLite would leave its -wal and -shm files behind them.
    options = "mode=rwc" if create else "mode=rw"
    if read_only and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists():
        options = "immutable=1"  # the only way to read a WAL database in a folder that takes no files

    def open_file() -> sqlite3.Connection:
        uri = f"{path.resolve().as_uri()}?{options}"
        connection = sqlite3.connect(uri, uri=True, timeout=30, isolation_level=None)
        connection.execute("PRAGMA query_only = ON" if read_only else "PRAGMA synchronous = NORMAL")
        if create:
            connection.execute("PRAGMA journal_mode = WAL")
        return connection

    engine = create_engine("sqlite://", creator=open_file, poolclass=NullPool)
    # The driver begins no transaction for reads, and several reads must see the same commit.
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine.connect()


@contextmanager
def _storage_errors(path: Path) -> Iterator[None]:
    """Say in the user's terms what SQLite could not do with the file."""
    try:
        yield
    except DatabaseError as error:
        code = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            message = f"{path} is not a goexplore archive."
        elif code == sqlite3.SQLITE_CORRUPT:
            message = f"{path} is damaged ({error.orig}). Restore it from a copy."
        elif code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            message = (
                f"Cannot write {path}: the disk is full or failing ({error.orig}). "
                "What was saved is intact; make room, then resume."
            )
        else:
            message = f"Cannot use {path}: {error.orig}."
        raise GoExploreError(message) from error
