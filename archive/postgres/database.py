"""A job's schema."""

import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import psycopg
from sqlalchemy import Connection, inspect, text
from sqlalchemy.schema import CreateSchema

from archive.layout import POINTER_NAME
from archive.postgres.address import Address, pointer_text
from archive.postgres.session import ReconnectingSession, cause, connect, server_errors
from archive.postgres.trust import require_accepted
from goexplore.errors import EMPTY_QUERY, READ_ONLY, GoExploreError

_ROWS_AT_ONCE = 2000
_BEGIN_READING = text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
_NOT_A_SELECT = {"insert", "update", "delete", "merge", "create", "drop", "alter", "truncate", "copy", "set", "do"}


@dataclass
class Schema:
    address: Address
    name: str
    directory: Path

    @classmethod
    def new(cls, address: Address, directory: Path) -> Self:
        return cls(address, f"goexplore_{datetime.now():%Y%m%d_%H%M%S}_{secrets.token_hex(4)}", directory)

    def __str__(self) -> str:
        return f"schema {self.name} of {self.address}"

    @contextmanager
    def creating(self) -> Iterator[Connection]:
        draft = self.directory / f"{POINTER_NAME}.draft"
        with server_errors(self), connect(self.address, self.name) as connection, connection.begin():
            connection.execute(CreateSchema(self.name))
            with draft.open("w", encoding="utf-8") as file:
                file.write(pointer_text(self.address, self.name))
                file.flush()
                os.fsync(file.fileno())
            yield connection
        draft.replace(self.directory / POINTER_NAME)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        require_accepted(self.address, self.directory)
        with server_errors(self), connect(self.address, self.name) as connection:
            connection.execute(_BEGIN_READING)
            if connection.scalar(text("SELECT current_schema()")) is None:
                raise GoExploreError(f"{self.directory} points to {self}, which is gone or closed to this user.")
            yield connection

    @contextmanager
    def writing(self, say: Callable[[str], None]) -> Iterator[ReconnectingSession]:
        require_accepted(self.address, self.directory)
        with server_errors(self), closing(ReconnectingSession(self.address, self.name, say)) as session:
            yield session

    def shadow(self, connection: Connection, views: Mapping[str, str]) -> None:
        connection.rollback()  # a read-only transaction cannot make even a temporary view
        for name, query in views.items():
            connection.exec_driver_sql(f"CREATE TEMPORARY VIEW {name} AS {query}")
        connection.commit()
        connection.execute(_BEGIN_READING)

    @contextmanager
    def query(self, connection: Connection, sql: str) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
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
            if words[0] in _NOT_A_SELECT or isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                raise GoExploreError(READ_ONLY) from error  # the server's words would be of a syntax error
            views = ", ".join(inspect(connection).get_view_names())
            raise GoExploreError(f"The query failed: {cause(error)}. The views are {views}.") from error


def _plain(value: object) -> object:
    """Types that SQLite lacks come as text."""
    if isinstance(value, int | float | str | bytes | None):
        return value
    return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)
