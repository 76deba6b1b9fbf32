"""The writer's connection. It holds the schema's lock, and outlasts a restart of the server.

Every commit leaves a random stamp. After a break, the stored one tells whether the commit in hand arrived,
and whether anyone else has written while the lock was free.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import psycopg
from psycopg.adapt import Buffer, Loader
from sqlalchemy import Connection, NullPool, create_engine, text
from sqlalchemy.exc import DBAPIError, OperationalError

from archive.postgres.address import Address
from goexplore.errors import GoExploreError

# Each end gives up on a machine that has vanished after about a minute. For the server, that frees the writer's lock.
_CLIENT = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000}
_SERVER = {"tcp_keepalives_idle": "30", "tcp_keepalives_interval": "10", "tcp_user_timeout": "60000"}
# A server's own defaults for these could lose a commit, or round a score.
_EXACT = {"synchronous_commit": "on", "extra_float_digits": "3"}


class _PlainNumber(Loader):
    """Sums and features have the type `numeric`. They come as SQLite would give them, and not as Decimals."""

    def load(self, data: Buffer) -> int | float:
        digits = bytes(data)
        return int(digits) if digits.lstrip(b"-").isdigit() else float(digits)


def connect(address: Address, schema: str = "") -> Connection:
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


def check_server(address: Address) -> None:
    with server_errors(address), connect(address) as connection:
        if not connection.scalar(text("SELECT has_database_privilege(current_database(), 'CREATE')")):
            raise GoExploreError(f"Each job needs a schema of its own in {address}. GRANT CREATE ON that DATABASE.")


def cause(error: Exception) -> str:
    """The driver's own words, on one line. They never hold the password."""
    original = error.orig if isinstance(error, DBAPIError) else error
    return str(original).strip().partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip(" .")


@contextmanager
def server_errors(place: object) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, psycopg.Error) as error:
        hint = " Put the password in ~/.pgpass or PGPASSWORD." if "password" in cause(error) else ""
        # Not chained: a traceback that shows local variables would show the password.
        raise GoExploreError(f"Cannot use {place}: {cause(error)}.{hint}") from None


T = TypeVar("T")

_PATIENCE_SECONDS = 30 * 60
_RETRY_SECONDS = 0.5
_LOCK_ATTEMPTS = 4  # the server takes a moment to notice that a killed writer has gone


class ReconnectingSession:
    def __init__(self, address: Address, schema: str, say: Callable[[str], None]) -> None:
        self._address, self._schema, self._say = address, schema, say
        self._connection = connect(address, schema)
        self._stamp: str | None = None  # of this writer's last commit
        for _ in range(_LOCK_ATTEMPTS):
            if self._try_lock():
                return
            time.sleep(_RETRY_SECONDS)
        self.close()
        raise GoExploreError(f"Another process is writing to schema {schema} of {address}. Stop it first.")

    def close(self) -> None:
        self._connection.close()

    def purge(self) -> None:
        """The folder holds no rows."""

    def transact(self, work: Callable[[Connection], T]) -> T:
        stamp, deadline = secrets.token_hex(8), None
        while True:
            try:
                with self._connection.begin():
                    result = work(self._connection)
                    self._connection.execute(text("UPDATE t_commit SET stamp = :stamp"), {"stamp": stamp})
                break
            except DBAPIError as error:
                # After a failover, a server may be read-only until it has been promoted.
                is_standby = self._stamp is not None and isinstance(error.orig, psycopg.errors.ReadOnlySqlTransaction)
                if not (error.connection_invalidated or is_standby):
                    raise
                self._say(f"Lost the connection to {self._address} ({cause(error)}). Waiting for it.")
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            if self._reconnect(stamp, deadline) == stamp:
                break
        self._stamp = stamp
        return result

    def _reconnect(self, in_hand: str, deadline: float) -> str:
        """Returns the stored stamp, once the lock is held again."""
        while time.monotonic() < deadline:
            self.close()
            time.sleep(_RETRY_SECONDS)
            try:
                self._connection = connect(self._address, self._schema)
                with self._connection.begin():
                    if self._connection.scalar(text("SHOW transaction_read_only")) == "on":
                        continue
                has_lock = self._try_lock()  # if not, the server may yet have to notice that the old connection ended
                with self._connection.begin():
                    stored: str = self._connection.execute(text("SELECT stamp FROM t_commit")).scalar_one()
            except OperationalError:
                continue
            if self._stamp is not None and stored not in (self._stamp, in_hand):
                raise GoExploreError(
                    f"Schema {self._schema} changed while the connection was lost: another process wrote to it, "
                    "or it was restored from a backup. Resume to go on from what it holds."
                )
            if has_lock:
                self._say("Connected again.")
                return stored
        raise GoExploreError(
            f"{self._address} has been out of reach or read-only for {_PATIENCE_SECONDS // 60} minutes. "
            "What was saved is intact; resume when it is back."
        )

    def _try_lock(self) -> bool:
        key = int.from_bytes(hashlib.sha256(self._schema.encode()).digest()[:8], signed=True)
        with self._connection.begin():
            return bool(self._connection.scalar(text("SELECT pg_try_advisory_lock(:key)"), {"key": key}))
