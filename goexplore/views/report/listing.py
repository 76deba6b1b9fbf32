"""The cells that a page lists, and the order in which they deserve pictures."""

import json
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from jinja2.utils import htmlsafe_json_dumps
from sqlalchemy import text

from archive.reader import Reader

_ROWS_AT_ONCE = 64  # JSON is much quicker in batches
_BYTES_FOR_A_SPOT = 6
# Multiplying by 2³²/φ shuffles the ids, so that any first part of the list is spread over the whole run.
_SHUFFLED = """
    SELECT c.id, score, length, times_seen, c.times_chosen, found_at, features, area
    FROM cells c JOIN regions r ON r.id = c.region
    ORDER BY c.id != :top, c.id * 2654435761 % 4294967296"""


class Listed(NamedTuple):
    id: int
    figures: list[float]  # score, length, times seen, times chosen, found at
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
                figures = [int(score) if score % 1 == 0 else float(f"{score:.8g}"), *counts]
                cells.append(Listed(cell_id, figures, features, list(map(features.get, names)), area))
            added = [(cell.id, cell.figures, cell.values) for cell in cells[-len(rows) :]]
            most_bytes -= len(htmlsafe_json_dumps(added, separators=(",", ":"))) + _BYTES_FOR_A_SPOT * len(rows)
    return Listing(list(names), cells)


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
