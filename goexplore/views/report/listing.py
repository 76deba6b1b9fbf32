"""The cells that a page lists, and the order in which they deserve pictures."""

import json
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import text

from archive.reader import Reader

_BYTES_FOR_A_SPOT = 8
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
    cells, encode = [], json.JSONEncoder(separators=(",", ":")).encode
    with reader.connection.execute(text(_SHUFFLED), {"top": reader.top_cells(1)[0]}) as rows:
        for cell_id, score, *counts, stored, area in rows:
            features = json.loads(stored) if stored else {}
            names |= dict.fromkeys(features)
            figures = [int(score) if score % 1 == 0 else float(f"{score:.6g}"), *counts]
            cells.append(Listed(cell_id, figures, features, [features.get(name) for name in names], area))
            written = encode([cell_id, figures, cells[-1].values])
            # In a page, each of these characters takes six.
            most_bytes -= len(written) + 5 * sum(map(written.count, "<>&'")) + _BYTES_FOR_A_SPOT
            if most_bytes <= 0:
                break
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
