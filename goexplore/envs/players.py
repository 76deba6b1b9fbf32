"""Finding the player on a grid of symbols, so that a policy can also see the squares around it."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Symbol = tuple[int, int]  # a channel and a value

_LEAST_MOVES = 20
_LEAST_OBEYED = 0.9  # of its moves


class PlayerFinder:
    """The player is a symbol that is always on exactly one square, and that each action moves in a way of its own."""

    def __init__(self) -> None:
        self._places: dict[Symbol, NDArray[Any]] | None = None
        self._moves = defaultdict[Symbol, Counter[tuple[Hashable, bytes]]](Counter)

    def note(self, grid: NDArray[Any], action: Hashable) -> None:
        """`grid` is [height, width, channels]. The action that led to it is None if a reset came between."""
        before = self._places
        candidates = _singles(grid) if before is None else before
        found = {(channel, value): np.argwhere(grid[..., channel] == value) for channel, value in candidates}
        self._places = {symbol: places[0] for symbol, places in found.items() if len(places) == 1}
        if before is None or action is None:
            return
        for symbol, place in self._places.items():
            if (move := place - before[symbol]).any():
                self._moves[symbol][action, move.tobytes()] += 1

    def player(self) -> Symbol | None:
        return next((symbol for symbol in self._places or () if _obeys(self._moves[symbol])), None)


def _singles(grid: NDArray[Any]) -> list[Symbol]:
    counted = (np.unique(grid[..., channel], return_counts=True) for channel in range(grid.shape[2]))
    return [(channel, int(value)) for channel, (values, counts) in enumerate(counted) for value in values[counts == 1]]


def _obeys(moves: Counter[tuple[Hashable, bytes]]) -> bool:
    usual = {action: (move, count) for (action, move), count in reversed(moves.most_common())}
    obeyed = sum(count for _, count in usual.values())
    has_directions = len({move for move, _ in usual.values()}) > 1
    return has_directions and obeyed >= max(_LEAST_MOVES, _LEAST_OBEYED * moves.total())
