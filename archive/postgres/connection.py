"""Connections to a server, and its errors in the user's terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.adapt import Buffer, Loader
from sqlalchemy import Connection, NullPool, create_engine, text
from sqlalchemy.exc import DBAPIError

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
