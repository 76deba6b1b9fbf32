"""Gives the `cells` view a column for each feature that the run's cells have named."""

import json
from collections.abc import Iterable

from sqlalchemy import Connection, String

from archive.memory import Cell

MOST_COLUMNS = 100

_FIXED = {"id": "id", "score": "score", "length": "length", "times_chosen": "chosen", "times_seen": "seen"}
_FIXED |= {"found_at": "found_at", "safe": "safe", "region": "region_id"}
_ALWAYS = ("level", "room", "x", "y", "keys")


def add_columns(connection: Connection, known: list[str], cells: Iterable[Cell]) -> None:
    """`known` are the features that have one already, apart from those that always do. New ones join them."""
    found = {name: None for cell in cells if cell.features for name in json.loads(cell.features)}
    new = [name for name in found if name not in known and name not in _ALWAYS and name.isprintable() and name]
    if not new or len(known) >= MOST_COLUMNS:
        return
    known += new[: MOST_COLUMNS - len(known)]

    columns = _FIXED | {name: f"json_extract(features, '$.{name}')" for name in _ALWAYS} | {"features": "features"}
    literal = String().literal_processor(connection.dialect)  # type: ignore[no-untyped-call]
    for name in known:
        column = name
        while column.lower() in map(str.lower, columns):
            column = f"feature_{column}"
        columns[column] = f"(SELECT value FROM json_each(features) WHERE json_each.key = {literal(name)})"
    quote = connection.dialect.identifier_preparer.quote_identifier
    connection.exec_driver_sql("DROP VIEW cells")
    selected = ", ".join(f"{source} AS {quote(column)}" for column, source in columns.items())
    connection.exec_driver_sql(f"CREATE VIEW cells AS SELECT {selected} FROM t_cells")
