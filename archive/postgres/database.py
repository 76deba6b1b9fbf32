"""A job's schema, and the connections to it."""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import psycopg
from psycopg.adapt import Buffer, Loader
from psycopg.errors import ReadOnlySqlTransaction
from sqlalchemy import Connection, NullPool, create_engine, inspect, text
from sqlalchemy.exc import DBAPIError, OperationalError

from archive.database import Result, T, Transact
from archive.layout import POINTER_NAME
from archive.postgres.address import Address, pointer_text, read_pointer
from goexplore.errors import EMPTY_QUERY, READ_ONLY, GoExploreError

# Each end gives up on a machine that has vanished after about a minute. For the server, that frees the writer's lock.
_CLIENT = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000}
_SERVER = {"tcp_keepalives_idle": "30", "tcp_keepalives_interval": "10", "tcp_user_timeout": "60000"}
# A server's own defaults for these could lose a commit, or round a score.
_EXACT = {"synchronous_commit": "on", "extra_float_digits": "3"}

_ROWS_AT_ONCE = 2000
_NOT_A_SELECT = {"insert", "update", "delete", "merge", "create", "drop", "alter", "truncate", "copy", "set", "do"}

_PATIENCE_SECONDS = 30 * 60
_RETRY_SECONDS = 0.5
_LOCK_ATTEMPTS = 4  # the server takes a moment to notice that a killed writer has gone


class Schema:
    """The one that the folder points to, or else a new one."""

    forbid_writing = "SET TRANSACTION READ ONLY"

    def __init__(self, address: Address, directory: Path) -> None:
        self.address = address
        self.directory = directory
        self.name = f"goexplore_{datetime.now():%Y%m%d_%H%M%S}_{secrets.token_hex(4)}"
        if (directory / POINTER_NAME).is_file():
            self.address, self.name = read_pointer(directory)

    def __str__(self) -> str:
        return f"schema {self.name} of {self.address}"

    @contextmanager
    def creating(self) -> Iterator[Connection]:
        draft = self.directory / f"{POINTER_NAME}.draft"
        with _server_errors(self), _connect(self.address, self.name) as connection, connection.begin():
            connection.exec_driver_sql(f"CREATE SCHEMA {self.name}")
            with draft.open("w", encoding="utf-8") as file:
                file.write(pointer_text(self.address, self.name))
                file.flush()
                os.fsync(file.fileno())
            yield connection
        draft.replace(self.directory / POINTER_NAME)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        self.address.require_accepted(self.directory)
        with _server_errors(self), _connect(self.address, self.name) as connection:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            if connection.scalar(text("SELECT current_schema()")) is None:
                raise GoExploreError(f"{self.directory} points to {self}, which is gone or closed to this user.")
            yield connection

    @contextmanager
    def writing(self, say: Callable[[str], None]) -> Iterator[Transact]:
        self.address.require_accepted(self.directory)
        with _server_errors(self), closing(_ReconnectingSession(self, say)) as session:
            yield session.transact

    def purge(self) -> None:
        """The folder holds no rows."""

    @contextmanager
    def query(self, connection: Connection, sql: str) -> Iterator[Result]:
        """The server takes nothing but one SELECT for a cursor. The transaction is read-only, and never committed."""
        if not (words := sql.replace(";", " ").lower().split()):
            raise GoExploreError(EMPTY_QUERY)
        driver: Any = connection.connection.driver_connection
        try:
            with driver.transaction(force_rollback=True), driver.cursor("users_query") as cursor:
                cursor.itersize = _ROWS_AT_ONCE
                rows = (tuple(map(_plain, row)) for row in cursor.execute(sql))
                yield [column.name for column in cursor.description or ()], rows
        except psycopg.Error as error:
            if driver.closed:
                raise
            if words[0] in _NOT_A_SELECT or isinstance(error, ReadOnlySqlTransaction):
                raise GoExploreError(READ_ONLY) from error  # the server's words would be of a syntax error
            views = ", ".join(inspect(connection).get_view_names())
            raise GoExploreError(f"The query failed: {_cause(error)}. The views are {views}.") from error


class _ReconnectingSession:
    """The writer's connection. It holds the schema's lock, and outlasts a restart of the server.

    Every commit leaves a random stamp. After a break, the stored one tells whether the commit in hand arrived,
    and whether anyone else has written while the lock was free.
    """

    def __init__(self, schema: Schema, say: Callable[[str], None]) -> None:
        self._schema = schema
        self._say = say
        self._connection = _connect(schema.address, schema.name)
        self._stamp: str | None = None  # of this writer's last commit
        for _ in range(_LOCK_ATTEMPTS):
            if self._try_lock():
                return
            time.sleep(_RETRY_SECONDS)
        self.close()
        raise GoExploreError(f"Another process is writing to {schema}. Stop it first.")

    def close(self) -> None:
        self._connection.close()

    def transact(self, work: Callable[[Connection], T]) -> T:
        stamp = secrets.token_hex(8)
        deadline = None
        while True:
            try:
                with self._connection.begin():
                    result = work(self._connection)
                    self._connection.execute(text("UPDATE t_commit SET stamp = :stamp"), {"stamp": stamp})
                break
            except DBAPIError as error:
                # After a failover, a server may be read-only until it has been promoted.
                is_standby = self._stamp is not None and isinstance(error.orig, ReadOnlySqlTransaction)
                if not (error.connection_invalidated or is_standby):
                    raise
                self._say(f"Lost the connection to {self._schema.address} ({_cause(error)}). Waiting for it.")
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            if self._reconnect(stamp, deadline) == stamp:
                break
        self._stamp = stamp
        return result

    def _reconnect(self, in_hand: str, deadline: float) -> object:
        """Returns the stored stamp, once the lock is held again."""
        while time.monotonic() < deadline:
            self.close()
            time.sleep(_RETRY_SECONDS)
            try:
                self._connection = _connect(self._schema.address, self._schema.name)
                if self._ask("SHOW transaction_read_only") == "on":
                    continue
                has_lock = self._try_lock()  # if not, the server may yet have to notice that the old connection ended
                stored = self._ask("SELECT stamp FROM t_commit")
            except OperationalError:
                continue
            if self._stamp is not None and stored not in (self._stamp, in_hand):
                raise GoExploreError(
                    f"The {self._schema} changed while the connection was lost: another process wrote to it, "
                    "or it was restored from a backup. Resume to go on from what it holds."
                )
            if has_lock:
                self._say("Connected again.")
                return stored
        raise GoExploreError(
            f"{self._schema.address} has been out of reach or read-only for {_PATIENCE_SECONDS // 60} minutes. "
            "What was saved is intact; resume when it is back."
        )

    def _try_lock(self) -> object:
        key = int.from_bytes(hashlib.sha256(self._schema.name.encode()).digest()[:8], signed=True)
        return self._ask(f"SELECT pg_try_advisory_lock({key})")

    def _ask(self, sql: str) -> object:
        with self._connection.begin():
            return self._connection.scalar(text(sql))


class _PlainNumber(Loader):
    """Sums and features have the type `numeric`. They come as SQLite would give them, and not as Decimals."""

    def load(self, data: Buffer) -> int | float:
        digits = bytes(data)
        return int(digits) if digits.lstrip(b"-").isdigit() else float(digits)


def _connect(address: Address, schema: str = "") -> Connection:
    def open_socket() -> psycopg.Connection[Any]:
        parameters: dict[str, Any] = {"application_name": "goexplore", **_CLIENT, **address.for_connecting()}
        driver = psycopg.connect(client_encoding="utf8", **parameters)
        driver.adapters.register_loader("numeric", _PlainNumber)
        settings = _SERVER | _EXACT | {"search_path": schema}
        driver.execute(
            "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) AS each(name, value)",
            (list(settings), list(settings.values())),
        )
        driver.commit()
        return driver

    engine = create_engine("postgresql+psycopg://", creator=open_socket, poolclass=NullPool, use_native_hstore=False)
    return engine.connect()


def choose_server(address: Address, for_new_jobs: bool = False) -> None:
    """Accept it for good, once it has let the user in."""
    with _server_errors(address), _connect(address) as connection:
        if for_new_jobs and not connection.scalar(text("SELECT has_database_privilege(current_database(), 'CREATE')")):
            raise GoExploreError(f"Each job needs a schema of its own in {address}. GRANT CREATE ON that DATABASE.")
    address.accept()


def _cause(error: Exception) -> str:
    """The driver's own words, on one line. They never hold the password."""
    original = error.orig if isinstance(error, DBAPIError) else error
    return str(original).strip().partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip(" .")


@contextmanager
def _server_errors(place: object) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, psycopg.Error) as error:
        hint = " Put the password in ~/.pgpass or PGPASSWORD." if "password" in _cause(error) else ""
        # Not chained: a traceback that shows local variables would show the password.
        raise GoExploreError(f"Cannot use {place}: {_cause(error)}.{hint}") from None


def _plain(value: object) -> object:
    """Types that SQLite lacks come as text."""
    if isinstance(value, int | float | str | bytes | None):
        return value
    return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)
