"""The public views that depend on the run.

`cells` has a column for each feature that its cells have named. Once a best trajectory has failed its replay, no score
that the search found can be believed, and so every view gives null for them.
"""

import hashlib
import json
from collections.abc import Iterable

from sqlalchemy import Connection, String, text
from sqlalchemy.exc import DBAPIError

from archive.memory import Cell, Counters, has_false_score

MOST_COLUMNS = 100

_NO_SCORE = "CAST(NULL AS double precision)"
_FIXED = {"id": "id", "score": "score", "length": "length", "times_chosen": "chosen", "times_seen": "seen"}
_FIXED |= {"found_at": "found_at", "safe": "CAST(safe AS integer)", "region": "region_id"}
_ALWAYS = ("level", "room", "x", "y", "keys")
_LONGEST_NAME = 55  # bytes. With a prefix, that is all that PostgreSQL keeps.
_IN_USE = ("55P03", "2BP01")  # PostgreSQL's codes for a lock that is not available, and for dependent objects


def note_features(counters: Counters, cells: Iterable[Cell]) -> None:
    known = counters.feature_columns
    textual = counters.text_features
    features = (json.loads(cell.features) for cell in cells if cell.features)
    for name, kind in dict.fromkeys((name, type(value)) for each in features for name, value in each.items()):
        is_usable = name.isprintable() and 0 < len(name.encode()) <= _LONGEST_NAME
        if is_usable and name not in known and name not in _ALWAYS and len(known) < MOST_COLUMNS:
            known.append(name)
        if kind is str and name not in textual and (name in known or name in _ALWAYS):
            textual.append(name)


def update_views(connection: Connection, counters: Counters) -> None:
    replace = _replace_in_sqlite if connection.dialect.name == "sqlite" else _replace_in_postgres
    for name, query in definitions(connection, counters).items():
        replace(connection, name, f"CREATE VIEW {name} AS {query}")


def definitions(connection: Connection, counters: Counters) -> dict[str, str]:
    """The query of each view, by its name."""

    def scored(column: str) -> str:
        return _NO_SCORE if has_false_score(counters.replays) else column

    quote = connection.dialect.identifier_preparer.quote_identifier
    columns = _columns_of_cells(connection, counters) | {"score": scored("score")}
    selected = ", ".join(f"{source} AS {quote(column)}" for column, source in columns.items())
    return {
        "cells": f"SELECT {selected} FROM t_cells",
        "best": f"SELECT name, {scored('score')} AS score, length FROM t_records",
        "regions": f"SELECT id, area, {scored('progress')} AS progress, chosen AS times_chosen FROM t_regions",
        "progress": f"SELECT frames, seconds, cells, rooms, level, {scored('best_score')} AS best_score "
        "FROM t_progress",
    }


def literal(connection: Connection, value: str) -> str:
    return str(String().literal_processor(connection.dialect)(value))  # type: ignore[no-untyped-call]


def _columns_of_cells(connection: Connection, counters: Counters) -> dict[str, str]:
    def value_of(name: str) -> str:
        key = literal(connection, name)
        if connection.dialect.name != "sqlite":
            return f"features::json ->> {key}" if name in counters.text_features else f"number_in(features, {key})"
        if name in _ALWAYS:
            return f"json_extract(features, '$.{name}')"
        return f"(SELECT value FROM json_each(features) WHERE json_each.key = {key})"

    columns = _FIXED | {name: value_of(name) for name in _ALWAYS} | {"features": "features"}
    for name in counters.feature_columns:
        column = name
        while column.lower() in map(str.lower, columns):
            column = f"feature_{column}"
        columns[column] = value_of(name)
    return columns


def _replace_in_sqlite(connection: Connection, name: str, definition: str) -> None:
    if connection.scalar(text("SELECT sql FROM sqlite_master WHERE name = :name"), {"name": name}) != definition:
        connection.exec_driver_sql(f"DROP VIEW {name}")
        connection.exec_driver_sql(definition)


def _replace_in_postgres(connection: Connection, name: str, definition: str) -> None:
    """The server rewords a definition, so the view's comment tells which it has.

    A reader of the view, or a user's view that builds on it, must not stop the writer. A later commit tries again.
    """
    mark = hashlib.sha256(definition.encode()).hexdigest()[:16]
    if connection.scalar(text(f"SELECT obj_description('{name}'::regclass, 'pg_class')")) == mark:
        return
    try:
        with connection.begin_nested():
            connection.exec_driver_sql("SET LOCAL lock_timeout = '50ms'")
            if name == "cells":  # its columns may change. The others keep what users have granted or built on them.
                connection.exec_driver_sql("DROP VIEW cells")
            connection.exec_driver_sql(definition.replace("CREATE", "CREATE OR REPLACE", 1))
            connection.exec_driver_sql(f"COMMENT ON VIEW {name} IS '{mark}'")
            connection.exec_driver_sql("SET LOCAL lock_timeout TO DEFAULT")
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) not in _IN_USE:
            raise
