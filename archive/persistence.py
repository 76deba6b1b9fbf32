"""Moves a Phase 1 archive between memory and its tables."""

from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, select, update

from archive import schema
from archive.memory import Archive, Cell, Counters, Region, Rollout
from archive.rows import all_rows, put_rows
from archive.trajectories import Segment, State
from archive.views import note_features, update_views
from archive.writer import update_job
from goexplore.errors import GoExploreError

_STATE_COLUMNS = 5


def save_archive(connection: Connection, archive: Archive) -> None:
    """Write what has changed. Call `archive.mark_stored()` once the transaction has committed."""
    changes, tree = archive.changes, archive.tree
    changed_cells = sorted(changes.cells, key=lambda cell: cell.id)

    def stored(rows: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
        return (row | {"snapshot": b""} for row in rows) if archive.counters.restoring else rows

    _delete(connection, schema.segments, tree.dropped)
    put_rows(connection, schema.segments, map(_segment_row, tree.added.values()))
    put_rows(connection, schema.regions, map(_region_row, changes.regions))
    put_rows(connection, schema.looks, ({"area": area, "look": look} for area, look in changes.looks.items()))
    ways = changes.transitions.items()
    put_rows(connection, schema.transitions, ({"source": s, "target": t, "actions": way} for (s, t), way in ways))
    _delete(connection, schema.cells, changes.dropped_cells)
    put_rows(connection, schema.cells, stored(map(_cell_row, changed_cells)))
    note_features(archive.counters, changed_cells)
    update_views(connection, archive.counters)
    counts = [{"cell_id": cell.id, **_counts(cell)} for cell in changes.counted_cells - changes.cells]
    if counts:
        connection.execute(update(schema.cells).where(schema.cells.c.id == bindparam("cell_id")), counts)
    connection.execute(delete(schema.records))
    put_rows(connection, schema.records, ({"name": n, **_state(s)} for n, s in archive.records.items()))
    connection.execute(delete(schema.planned))
    put_rows(connection, schema.planned, stored(map(_rollout_row, archive.planned)))
    connection.execute(delete(schema.samples).where(schema.samples.c.slot >= len(archive.samples)))  # once cleared
    put_rows(connection, schema.samples, ({"slot": n, "screen": s} for n, s in changes.samples.items()))
    update_job(connection, counters=asdict(archive.counters))


def load_archive(connection: Connection) -> Archive:
    try:
        return _load(connection)
    except KeyError as error:
        raise GoExploreError(f"The archive is damaged: it refers to a missing row ({error}).") from error


def _load(connection: Connection) -> Archive:
    archive, rows = Archive(), partial(all_rows, connection)
    archive.counters = Counters(**connection.execute(select(schema.job.c.counters)).scalar_one())
    segments: dict[int, Segment] = {}
    for segment_id, parent_id, start, actions in rows(schema.segments):  # parents have lower ids
        parent = None if parent_id is None else segments[parent_id]
        segments[segment_id] = Segment(segment_id, parent, start, actions)
        if parent is not None:
            parent.holders += 1

    def state(segment_id: int, length: int, score: float, gain: float, snapshot: bytes, *_: Any) -> State:
        segments[segment_id].holders += 1
        return State(segments[segment_id], length, score, gain, snapshot)

    regions = {row.id: Region(*row) for row in rows(schema.regions)}
    archive.regions = {region.name: region for region in regions.values()}
    archive.looks = {row.area: row.look for row in rows(schema.looks)}
    for cell_id, key, features, region_id, found_at, safe, failures, chosen, seen, atom, *at in rows(schema.cells):
        counts = safe, failures, chosen, seen, atom, *at[_STATE_COLUMNS:]
        archive.cells[key] = Cell(cell_id, key, features, regions[region_id], state(*at), found_at, *counts)
    archive.index_claimants()
    archive.records = {name: state(*at) for name, *at in rows(schema.records)}
    for number, key, region_id, past_deaths, *at in rows(schema.planned):
        archive.enqueue(Rollout(number, key, regions[region_id], state(*at), past_deaths, *at[_STATE_COLUMNS:]))
    archive.transitions = {(source, target): actions for source, target, actions in rows(schema.transitions)}
    archive.places = {target.partition("|")[0] for _, target in archive.transitions}
    archive.samples = {row.slot: row.screen for row in rows(schema.samples)}
    return archive


def _delete(connection: Connection, table: Table, ids: list[int]) -> None:
    if ids:
        connection.execute(delete(table).where(table.c.id == bindparam("gone")), [{"gone": i} for i in ids])


def _segment_row(segment: Segment) -> dict[str, Any]:
    parent_id = None if segment.parent is None else segment.parent.id
    return {"id": segment.id, "parent_id": parent_id, "start": segment.start, "actions": segment.actions}


def _region_row(region: Region) -> dict[str, Any]:
    """The tables call novelty atoms details."""
    return {name.replace("atoms", "details"): value for name, value in asdict(region).items() if name != "awaited"}


def _state(state: State) -> dict[str, Any]:
    return {
        "segment_id": state.segment.id,
        "length": state.length,
        "score": state.score,
        "gain": state.gain,
        "snapshot": state.snapshot,
    }


def _counts(cell: Cell) -> dict[str, Any]:
    return {
        name: getattr(cell, name) for name in ("safe", "failures", "chosen", "seen", "is_expanded", "reached", "rate")
    }


def _cell_row(cell: Cell) -> dict[str, Any]:
    return {
        "id": cell.id,
        "key": cell.key,
        "features": cell.features,
        "region_id": cell.region.id,
        "found_at": cell.found_at,
        "detail": cell.atom,
        "lives": cell.lives,
        **_counts(cell),
        **_state(cell.state),
    }


def _rollout_row(rollout: Rollout) -> dict[str, Any]:
    return {
        "number": rollout.number,
        "key": rollout.key,
        "region_id": rollout.region.id,
        "past_deaths": rollout.past_deaths,
        "plan": rollout.plan,
        **_state(rollout.start),
    }
