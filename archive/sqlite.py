"""A job's database as a SQLite file in its folder."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from sqlalchemy import Connection, NullPool, create_engine, event, inspect
from sqlalchemy.exc import DatabaseError, OperationalError

from archive.database import Result, T, Transact
from archive.folder import is_written_elsewhere
from goexplore.errors import EMPTY_QUERY, READ_ONLY, GoExploreError

_HARMLESS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
# What each kind of connection begins with.
_WRITING = "PRAGMA synchronous = NORMAL"
_CREATING = f"{_WRITING}; PRAGMA journal_mode = WAL"
_READING = "PRAGMA temp_store = MEMORY; PRAGMA schema_version"  # the last opens the log
_LOG_HEADER_BYTES = 32
_COPY_ATTEMPTS = 5


@dataclass
class SqliteFile:
    path: Path
    forbid_writing = "PRAGMA query_only = ON"

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def creating(self) -> Iterator[Connection]:
        draft = self.path.with_name(f"{self.path.name}.draft")
        for leftover in draft.parent.glob(f"{draft.name}*"):
            leftover.unlink()
        with _storage_errors(draft), _connect(draft, "mode=rwc", _CREATING) as connection:
            with connection.begin():
                yield connection
            # The log would not follow the rename. Closing empties it too, but hides a full disk.
            connection.connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
        draft.replace(self.path)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _storage_errors(self.path), ExitStack() as stack:
            connection = stack.enter_context(_open_to_read(self.path, stack))
            self._check_whole(connection)
            yield connection

    @contextmanager
    def writing(self, say: Callable[[str], None]) -> Iterator[Transact]:
        def transact(work: Callable[[Connection], T]) -> T:
            with _storage_errors(self.path), connection.begin():
                return work(connection)

        with _storage_errors(self.path), _connect(self.path, "mode=rw", _WRITING) as connection:
            transact(self._check_whole)
            yield transact

    def purge(self) -> None:
        with suppress(OperationalError):  # the disk has no room for a second copy, which need not stop the job
            _connect(self.path, "mode=rw", "VACUUM").close()

    @contextmanager
    def query(self, connection: Connection, sql: str) -> Iterator[Result]:
        """SQLite itself refuses everything but reading."""
        driver: Any = connection.connection.driver_connection
        # SQLite sets up a table-valued function on first use, by a step that looks like a write.
        driver.execute("SELECT * FROM json_each('[]'), json_tree('[]')").fetchall()
        driver.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _HARMLESS else sqlite3.SQLITE_DENY)
        driver.set_progress_handler(lambda: None, 100_000)  # lets Python notice Ctrl-C
        try:
            with closing(driver.execute(sql)) as cursor:
                if cursor.description is None:
                    raise GoExploreError(EMPTY_QUERY)
                yield [column[0] for column in cursor.description], cursor
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_INTERRUPT:  # the driver swallows the exception
                raise KeyboardInterrupt from None
            if "authoriz" in str(error) or "cannot modify" in str(error):
                raise GoExploreError(READ_ONLY) from error
            views = ", ".join(inspect(connection).get_view_names())
            raise GoExploreError(f"The query failed: {str(error).rstrip('.')}. The views are {views}.") from error
        finally:
            driver.set_authorizer(None)

    def _check_whole(self, connection: Connection) -> None:
        """SQLite notices missing pages, but reads the missing part of the last one as zeros."""
        if self.path.stat().st_size % connection.exec_driver_sql("PRAGMA page_size").scalar_one():
            raise GoExploreError(f"{self.path} is damaged: its end is missing. Restore it from a copy.")


def _open_to_read(path: Path, stack: ExitStack) -> Connection:
    """Readers of a write-ahead log share an index of it with the writer, in a file that is mapped into memory."""
    log, index = (Path(f"{path}-{ending}") for ending in ("wal", "shm"))
    is_shared = not is_written_elsewhere(path.parent)  # a mapping is not shared between hosts
    if is_shared and os.access(path.parent, os.W_OK) and os.access(path, os.W_OK):
        with suppress(OperationalError):  # there is no room for the index
            return _connect(path, "mode=rw")  # writable, or SQLite would leave both files behind
    if is_shared and index.exists() and log.exists():
        with suppress(OperationalError):
            return _connect(path, "mode=ro&readonly_shm=1")
    if not log.exists() or (is_shared and not log.stat().st_size):
        return _connect(path, "immutable=1")
    return _connect(_private_copy(path, Path(stack.enter_context(TemporaryDirectory()))), "mode=rw")


def _private_copy(path: Path, folder: Path) -> Path:
    """The log has every page that was being written to the file, unless it began anew and so has another header."""

    def header() -> bytes:
        with suppress(FileNotFoundError), open(f"{path}-wal", "rb") as log:  # noqa: PTH123
            return log.read(_LOG_HEADER_BYTES)
        return b""

    for attempt in range(_COPY_ATTEMPTS):
        before = header()
        copy = folder / f"{attempt}.db"
        shutil.copyfile(path, copy)
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        if header() == before:
            return copy
        copy.unlink()
    raise GoExploreError(f"{path} changes too fast to be read from this host. Read it on the one that runs the job.")


def uri_of(path: PurePath) -> str:
    """`as_uri` would make a Windows share's server the URI's host, which SQLite refuses."""
    text = path.as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), safe='/:')}"


def _connect(path: Path, options: str, statements: str = _READING) -> Connection:
    def open_file() -> sqlite3.Connection:
        connection = sqlite3.connect(f"{uri_of(path.resolve())}?{options}", uri=True, timeout=30, isolation_level=None)
        try:
            connection.executescript(statements)
        except sqlite3.Error:
            connection.close()
            raise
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
