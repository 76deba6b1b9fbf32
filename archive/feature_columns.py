"""Gives the `cells` view a column for each feature that the run's cells have named."""

import hashlib
import json
from collections.abc import Iterable

from sqlalchemy import Connection, String, text
from sqlalchemy.exc import DBAPIError

from archive.memory import Cell, Counters

MOST_COLUMNS = 100

_FIXED = {"id": "id", "score": "score", "length": "length", "times_chosen": "chosen", "times_seen": "seen"}
_FIXED |= {"found_at": "found_at", "safe": "CAST(safe AS integer)", "region": "region_id"}
_ALWAYS = ("level", "room", "x", "y", "keys")
_LONGEST_NAME = 55  # bytes. With a prefix, that is all that PostgreSQL keeps.
_LOCK_NOT_AVAILABLE, _HAS_DEPENDENTS = "55P03", "2BP01"


def note_features(counters: Counters, cells: Iterable[Cell]) -> None:
    known, textual = counters.feature_columns, counters.text_features
    found = {(name, type(value)): None for c in cells if c.features for name, value in json.loads(c.features).items()}
    for name, kind in found:
        is_usable = name.isprintable() and 0 < len(name.encode()) <= _LONGEST_NAME
        if is_usable and name not in known and name not in _ALWAYS and len(known) < MOST_COLUMNS:
            known.append(name)
        if kind is str and name not in textual and (name in known or name in _ALWAYS):
            textual.append(name)


def update_view(connection: Connection, counters: Counters) -> None:
    if not counters.feature_columns and not counters.text_features:
        return
    literal = String().literal_processor(connection.dialect)  # type: ignore[no-untyped-call]
    is_sqlite = connection.dialect.name == "sqlite"

    def value_of(name: str) -> str:
        if is_sqlite and name in _ALWAYS:
            return f"json_extract(features, '$.{name}')"
        if is_sqlite:
            return f"(SELECT value FROM json_each(features) WHERE json_each.key = {literal(name)})"
        if name in counters.text_features:
            return f"features::json ->> {literal(name)}"
        return f"number_in(features, {literal(name)})"

    columns = _FIXED | {name: value_of(name) for name in _ALWAYS} | {"features": "features"}
    for name in counters.feature_columns:
        column = name
        while column.lower() in map(str.lower, columns):
            column = f"feature_{column}"
        columns[column] = value_of(name)
    quote = connection.dialect.identifier_preparer.quote_identifier
    selected = ", ".join(f"{source} AS {quote(column)}" for column, source in columns.items())
    (_replace_in_sqlite if is_sqlite else _replace_in_postgres)(
        connection, f"CREATE VIEW cells AS SELECT {selected} FROM t_cells"
    )


def _replace_in_sqlite(connection: Connection, definition: str) -> None:
    if connection.scalar(text("SELECT sql FROM sqlite_master WHERE name = 'cells'")) != definition:
        connection.exec_driver_sql("DROP VIEW cells")
        connection.exec_driver_sql(definition)


def _replace_in_postgres(connection: Connection, definition: str) -> None:
    """The server rewords a definition, so the view's comment tells which it has.

    A reader of the view, or a user's view that builds on it, must not stop the writer. A later commit tries again.
    """
    mark = hashlib.sha256(definition.encode()).hexdigest()[:16]
    if connection.scalar(text("SELECT obj_description('cells'::regclass, 'pg_class')")) == mark:
        return
    try:
        with connection.begin_nested():
            connection.exec_driver_sql("SET LOCAL lock_timeout = '50ms'")
            connection.exec_driver_sql("DROP VIEW cells")
            connection.exec_driver_sql(definition)
            connection.exec_driver_sql(f"COMMENT ON VIEW cells IS '{mark}'")
            connection.exec_driver_sql("SET LOCAL lock_timeout TO DEFAULT")
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) not in (_LOCK_NOT_AVAILABLE, _HAS_DEPENDENTS):
            raise
