"""A Phase 1 archive for the page: its cells, their pictures, its map and its best trajectory."""

import json
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from jinja2.utils import htmlsafe_json_dumps
from sqlalchemy import text

from archive.credentials import scrub
from archive.reader import Reader
from goexplore.cells.catalogue import READING_RAM
from goexplore.envs.atari import NOOP
from goexplore.envs.simulator import Simulator
from goexplore.errors import GoExploreError
from goexplore.playback import RESET, play_all
from goexplore.units import plain_number
from goexplore.views.report.film import PageBudget, encode_picture, film_best
from goexplore.views.report.room_map import ATLASES, RoomMap
from goexplore.views.report.subject import Subject

_LEAST_SHARE = 0.1  # The video gets this much of the time, however long the listing took, and so do the pictures.
_ROWS_AT_ONCE = 64  # JSON is much quicker in batches.
_BYTES_FOR_A_SPOT = 6
# Multiplying by 2³²/φ shuffles the ids, so that any first part of the list is spread over the whole run.
_SHUFFLED = """
    SELECT c.id, score, length, times_seen, c.times_chosen, found_at, features, area
    FROM cells c JOIN regions r ON r.id = c.region
    ORDER BY c.id != :top, c.id * 2654435761 % 4294967296"""


class ListedCell(NamedTuple):
    id: int
    figures: list[float | None]  # These are its score, length, times seen, times chosen, and frame of discovery.
    values: list[Any]  # These are its features in the order of the listing's names, with None for one that it lacks.
    features: dict[str, Any]
    area: str


def describe_archive(subject: Subject, budget: PageBudget) -> dict[str, Any]:
    """What `archive.html` shows."""
    reader = subject.reader
    names, cells = _list_cells(reader, budget.list_bytes)
    atlas = ATLASES.get(reader.job.env)
    rooms = atlas and RoomMap(atlas)
    if rooms and reader.job.settings["cells"] == "domain":
        for cell in cells:
            rooms.add_domain_cell(cell.id, cell.features)

    def extend_route(after_cut: bool) -> None:
        if rooms:
            rooms.extend_route(simulator.ram, after_cut)

    shown: dict[str, Any] = {"film": None, "pictures": {}, "why_no_pictures": ""}
    try:
        simulator = subject.make_simulator()
        for_film = budget.lasting(max((1 - budget.time_used) / 2, _LEAST_SHARE))
        shown["film"] = film_best(reader, simulator, for_film, extend_route)
        for_pictures = budget.lasting(max(1 - budget.time_used, _LEAST_SHARE))
        shown["pictures"] = _photograph(reader, simulator, cells, for_pictures, rooms)
    except GoExploreError as error:
        shown["why_no_pictures"] = scrub(str(error))
    spot_of = rooms.spot_of if rooms else {}
    return shown | {
        "names": names,
        "cells": [(cell.id, cell.figures, cell.values, spot_of.get(cell.id)) for cell in cells],
        "mapped": len(spot_of),
        "map": rooms.for_page() if rooms and spot_of else None,
    }


def _list_cells(reader: Reader, most_bytes: float) -> tuple[list[str], list[ListedCell]]:
    """The names of the features, and as many cells as fit. The one that scores most is first."""
    names: dict[str, None] = {}
    cells: list[ListedCell] = []
    with reader.connection.execute(text(_SHUFFLED), {"top": reader.top_cells(1)[0]}) as result:
        while most_bytes > 0 and (rows := result.fetchmany(_ROWS_AT_ONCE)):
            all_features = json.loads(f"[{','.join(row.features or '{}' for row in rows)}]")
            names |= dict.fromkeys(chain(*all_features))
            for (cell_id, score, *counts, _, area), features in zip(rows, all_features, strict=True):
                # A run that has failed its replay has no scores.
                brief_score = None if score is None else plain_number(float(f"{score:.8g}") if score % 1 else score)
                cells.append(
                    ListedCell(cell_id, [brief_score, *counts], list(map(features.get, names)), features, area)
                )
            written = htmlsafe_json_dumps([cell[:3] for cell in cells[-len(rows) :]], separators=(",", ":"))
            most_bytes -= len(written) + _BYTES_FOR_A_SPOT * len(rows)
    return list(names), cells


def _photograph(
    reader: Reader, simulator: Simulator, cells: Sequence[ListedCell], budget: PageBudget, rooms: RoomMap | None
) -> dict[int, str]:
    """Pictures by cell id, until the time or the bytes are spent."""
    pictures = {}
    bytes_left = budget.picture_bytes
    for cell_id in _by_need_of_a_picture(cells):
        _go_to(reader, simulator, cell_id)
        screen = simulator.rgb
        pictures[cell_id] = encode_picture(screen)
        if rooms:
            rooms.add_pictured_cell(cell_id, simulator.ram, screen)
        bytes_left -= len(pictures[cell_id])
        if bytes_left <= 0 or budget.time_used >= 1:
            break
    return pictures


def _by_need_of_a_picture(cells: Sequence[ListedCell]) -> list[int]:
    """Their ids. Every area gets a picture before any gets two, and so does every position within an area."""
    seen = Counter[Hashable]()
    ranks = {}
    for cell in cells:
        position = cell.area, cell.features.get("x"), cell.features.get("y")
        seen[position] += 1
        seen[cell.area, seen[position]] += 1
        ranks[cell.id] = seen[position], seen[cell.area, seen[position]]
    return sorted(ranks, key=ranks.__getitem__)


def _go_to(reader: Reader, simulator: Simulator, cell_id: int) -> None:
    [cell] = reader.rows("SELECT snapshot FROM t_cells WHERE id = :id", id=cell_id)
    if simulator.env_spec.traits.stores_snapshots and simulator.is_intact(cell["snapshot"]):
        simulator.restore(cell["snapshot"])
        if reader.job.settings["cells"] in READING_RAM:  # The snapshot of such a cell leaves the screen stale.
            simulator.play_frames([NOOP])
    else:
        play_all(simulator, reader.cell_trajectory(cell_id).actions, RESET)
