"""Reading and writing many rows, in either database."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from sqlalchemy import Connection, Insert, Table, delete, insert, inspect, select

from archive import schema

_ROWS_AT_ONCE = 10_000


def all_rows(connection: Connection, table: Table) -> Iterable[Any]:
    """In the order of their keys, and never all in memory at once. An older format lacks the last columns, or all."""
    inspector = inspect(connection)
    if not inspector.has_table(table.name):
        return ()
    stored = select(*list(table.columns)[: len(inspector.get_columns(table.name))])
    return connection.execute(stored.order_by(*table.primary_key).execution_options(yield_per=_ROWS_AT_ONCE))


def put_rows(connection: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> None:
    """Insert rows, in place of any that have the same primary key."""
    remaining = iter(rows)
    while chunk := list(islice(remaining, _ROWS_AT_ONCE)):
        connection.execute(_upsert(connection, table), chunk)


def _upsert(connection: Connection, table: Table) -> Insert:
    if connection.dialect.name == "sqlite":
        return insert(table).prefix_with("OR REPLACE")

    from sqlalchemy.dialects import postgresql  # slow to import

    statement = postgresql.insert(table)
    others = {column.name: statement.excluded[column.name] for column in table.columns if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=others)


def put_measures(connection: Connection, frames: int, measures: Mapping[str, float | None]) -> None:
    """Any from later frames are of training that a crash undid."""
    connection.execute(delete(schema.measures).where(schema.measures.c.frames > frames))
    rows = ({"frames": frames, "name": name, "value": value} for name, value in measures.items() if value is not None)
    put_rows(connection, schema.measures, rows)
