"""Moves a Phase 1 archive between memory and its tables."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, select, update

from archive import schema
from archive.memory import Archive, Cell, Counters, Region, Rollout
from archive.rows import all_rows, put_rows
from archive.trajectories import Segment, State
from archive.upgrade.search import rollout_plan
from archive.views import note_features, update_views
from archive.writer import update_job
from goexplore.errors import GoExploreError

_STATE_COLUMNS = ("segment_id", "length", "score", "gain", "snapshot")
_COUNT_COLUMNS = ("cell_id", "safe", "failures", "chosen", "seen", "is_expanded", "reached", "rate")
# Any other column holds the attribute of its own name.
_ATTRIBUTES = {
    "cell_id": "id",
    "region_id": "region.id",
    "segment_id": "segment.id",
    "detail": "atom",
    "details": "atoms",
    "safe_details": "safe_atoms",
}


def save_archive(connection: Connection, archive: Archive) -> None:
    """Write what has changed. Call `archive.mark_stored()` once the transaction has committed."""
    changes = archive.changes
    counters = archive.counters

    def put_objects(table: Table, objects: Iterable[object], state: str = "") -> None:
        rows = _rows(table.columns.keys(), objects, state)
        put_rows(connection, table, (row | {"snapshot": b""} for row in rows) if state and counters.restoring else rows)

    def put_tuples(table: Table, rows: Iterable[Iterable[object]]) -> None:
        put_rows(connection, table, (dict(zip(table.columns.keys(), row, strict=True)) for row in rows))

    _delete(connection, schema.segments, archive.tree.dropped)
    put_objects(schema.segments, archive.tree.added.values())
    put_objects(schema.regions, changes.regions)
    put_tuples(schema.looks, changes.looks.items())
    put_tuples(schema.transitions, ((*ends, actions) for ends, actions in changes.transitions.items()))

    cells = sorted(changes.cells, key=lambda cell: cell.id)
    _delete(connection, schema.cells, changes.dropped_cells)
    put_objects(schema.cells, cells, "state.")
    if counts := list(_rows(_COUNT_COLUMNS, changes.counted_cells - changes.cells)):
        connection.execute(update(schema.cells).where(schema.cells.c.id == bindparam("cell_id")), counts)
    note_features(counters, cells)
    update_views(connection, counters)

    connection.execute(delete(schema.records))
    records = zip(archive.records, _rows(_STATE_COLUMNS, archive.records.values()), strict=True)
    put_rows(connection, schema.records, (row | {"name": name} for name, row in records))
    connection.execute(delete(schema.planned))
    put_objects(schema.planned, archive.planned, "start.")
    connection.execute(delete(schema.samples).where(schema.samples.c.slot >= len(archive.samples)))
    put_tuples(schema.samples, changes.samples.items())
    update_job(connection, counters=asdict(counters))


def _rows(columns: Iterable[str], objects: Iterable[object], state: str = "") -> Iterator[dict[str, Any]]:
    """`state` is the way from one of the objects to its `State`."""
    read = attrgetter(*((state if name in _STATE_COLUMNS else "") + _ATTRIBUTES.get(name, name) for name in columns))
    return (dict(zip(columns, read(each), strict=True)) for each in objects)


def _delete(connection: Connection, table: Table, ids: list[int]) -> None:
    if ids:
        connection.execute(delete(table).where(table.c.id == bindparam("gone")), [{"gone": i} for i in ids])


def load_archive(connection: Connection) -> Archive:
    try:
        return _load(connection)
    except KeyError as error:
        raise GoExploreError(f"The archive is damaged: it refers to a missing row ({error}).") from error


def _load(connection: Connection) -> Archive:
    archive = Archive(Counters.of_stored(connection.execute(select(schema.job.c.counters)).scalar_one()))
    rows = partial(all_rows, connection)
    segments: dict[int, Segment] = {}
    for segment_id, parent_id, start, actions in rows(schema.segments):  # Parents have lower ids.
        parent = None if parent_id is None else segments[parent_id]
        segments[segment_id] = Segment(segment_id, parent, start, actions)
        if parent is not None:
            parent.holders += 1

    def state(segment_id: int, length: int, score: float, gain: float, snapshot: bytes, *_: Any) -> State:
        segments[segment_id].holders += 1
        return State(segments[segment_id], length, score, gain, snapshot)

    regions = {row.id: Region(*row) for row in rows(schema.regions)}
    for region in regions.values():
        archive.index_region(region)
    # Rows are unpacked by position, as that is quickest, and as an older format lacks the columns after the state.
    for cell_id, key, features, region_id, found_at, safe, failures, chosen, seen, atom, *rest in rows(schema.cells):
        counts = safe, failures, chosen, seen, atom, *rest[len(_STATE_COLUMNS) :]
        archive.index_cell(Cell(cell_id, key, features, regions[region_id], state(*rest), found_at, *counts))
    for row in rows(schema.planned):
        number, key, region_id, past_deaths, *rest = row
        archive.enqueue(Rollout(number, key, regions[region_id], state(*rest), past_deaths, rollout_plan(row)))
    archive.records = {name: state(*rest) for name, *rest in rows(schema.records)}
    archive.transitions = {(source, target): actions for source, target, actions in rows(schema.transitions)}
    archive.looks = {row.area: row.look for row in rows(schema.looks)}
    archive.samples = {row.slot: row.screen for row in rows(schema.samples)}
    return archive
