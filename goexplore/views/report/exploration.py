"""A Phase 1 archive for the page: its cells, their pictures, its map and its best trajectory."""

import json
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from jinja2.utils import htmlsafe_json_dumps
from sqlalchemy import text

from archive.credentials import scrub
from archive.reader import Reader
from goexplore.envs.simulator import Simulator
from goexplore.errors import GoExploreError
from goexplore.views.report.commands import Commands
from goexplore.views.report.film import film_best, photograph
from goexplore.views.report.page import Budget, Stopwatch
from goexplore.views.report.room_map import ATLASES, RoomMap

_LEAST_SHARE = 0.1  # of the time, for the video and again for the pictures, however long the listing took

_ROWS_AT_ONCE = 64  # JSON is much quicker in batches
_BYTES_FOR_A_SPOT = 6
# Multiplying by 2³²/φ shuffles the ids, so that any first part of the list is spread over the whole run.
_SHUFFLED = """
    SELECT c.id, score, length, times_seen, c.times_chosen, found_at, features, area
    FROM cells c JOIN regions r ON r.id = c.region
    ORDER BY c.id != :top, c.id * 2654435761 % 4294967296"""


def describe_archive(
    reader: Reader, commands: Commands, make_simulator: Callable[[], Simulator], budget: Budget
) -> dict[str, Any]:
    watch = Stopwatch(budget.seconds)
    listing, atlas = list_cells(reader, budget.list_bytes), ATLASES.get(reader.job.env)
    rooms, is_domain = atlas and RoomMap(atlas), reader.job.settings["cells"] == "domain"
    if rooms and is_domain:
        for cell in listing.cells:
            rooms.add_domain_cell(cell.id, cell.features)

    def part_of_what_is_left(share: float) -> Budget:
        return budget._replace(seconds=max(share * watch.seconds_left, _LEAST_SHARE * budget.seconds))

    pictures, film, why_no_pictures = {}, None, ""
    try:
        simulator = make_simulator()
        film = film_best(reader, simulator, part_of_what_is_left(1 / 2), rooms)
        wanted = by_need_of_a_picture(listing.cells)
        pictures = photograph(reader, simulator, wanted, part_of_what_is_left(1), rooms)
    except GoExploreError as error:
        why_no_pictures = scrub(str(error))

    spot_of = rooms.spot_of if rooms else {}
    replay = commands.on_job("replay")
    return {
        "cells": reader.cell_count(),
        "listed": len(listing.cells),
        "pictured": len(pictures),
        "mapped": len(spot_of),
        "why_no_pictures": why_no_pictures,
        "map_reading": atlas.reading if atlas and spot_of else "",
        "has_heat_map": not spot_of or bool(listing.names and not is_domain),
        "has_bins": bool(listing.names) and reader.job.settings["cells"] == "observation",
        "has_gallery": bool(pictures) and not is_domain,
        "film": film,
        "replay": replay,
        "for_script": {
            "names": listing.names,
            "cells": [[cell.id, cell.figures, cell.values, spot_of.get(cell.id)] for cell in listing.cells],
            "pictures": pictures,
            "map": rooms.for_page() if rooms and spot_of else None,
            "replay": replay,
        },
    }


class Listed(NamedTuple):
    id: int
    figures: list[float | None]  # score, length, times seen, times chosen, found at
    features: dict[str, Any]
    values: list[Any]  # the features again, in the order of the listing's names; None for one that it lacks
    area: str


class Listing(NamedTuple):
    names: list[str]
    cells: list[Listed]  # the one that scores most is first


def list_cells(reader: Reader, most_bytes: float) -> Listing:
    names: dict[str, None] = {}
    cells: list[Listed] = []
    with reader.connection.execute(text(_SHUFFLED), {"top": reader.top_cells(1)[0]}) as result:
        while most_bytes > 0 and (rows := result.fetchmany(_ROWS_AT_ONCE)):
            all_features = json.loads(f"[{','.join(row.features or '{}' for row in rows)}]")
            names |= dict.fromkeys(chain.from_iterable(all_features))
            for (cell_id, score, *counts, _, area), features in zip(rows, all_features, strict=True):
                figures = [_shortened(score), *counts]
                cells.append(Listed(cell_id, figures, features, list(map(features.get, names)), area))
            added = [(cell.id, cell.figures, cell.values) for cell in cells[-len(rows) :]]
            most_bytes -= len(htmlsafe_json_dumps(added, separators=(",", ":"))) + _BYTES_FOR_A_SPOT * len(rows)
    return Listing(list(names), cells)


def _shortened(score: float | None) -> float | None:
    if score is None:  # the run has failed its replay
        return None
    return int(score) if score % 1 == 0 else float(f"{score:.8g}")


def by_need_of_a_picture(cells: Sequence[Listed]) -> list[int]:
    """Ids. Every area gets a picture before any gets two, and so does every position within an area."""
    seen: Counter[Hashable] = Counter()
    ranks = {}
    for cell in cells:
        position = cell.area, cell.features.get("x"), cell.features.get("y")
        seen[position] += 1
        seen[cell.area, seen[position]] += 1
        ranks[cell.id] = seen[position], seen[cell.area, seen[position]]
    return sorted(ranks, key=ranks.__getitem__)
