"""The selection weights of Ecoffet et al. 2021."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from archive.memory import Archive, Cell
from goexplore.cells.base import read_features

_NEIGHBOUR_BONUS = 0.1
_KEY_BONUS = 1.0
_LEVEL_DISCOUNT = 0.1
_UNIT = 2**32  # Weights are whole multiples of 1/_UNIT, so that their sums are exact.

_Place = tuple[int, int, int, int]  # level, room, x, y


class _WeightedCells:
    """Weights change only between batches, so their running sum is made once for all the draws of a batch."""

    def __init__(self) -> None:
        self._cells: list[Cell] = []
        self._slots: dict[Cell, int] = {}
        self._weights = array("q")
        self._sums: NDArray[np.int64] | None = None

    def set(self, cell: Cell, weight: int) -> None:
        slot = self._slots.setdefault(cell, len(self._cells))
        if slot == len(self._cells):
            self._cells.append(cell)
            self._weights.append(0)
        if self._weights[slot] != weight:
            self._weights[slot] = weight
            self._sums = None

    def sums(self) -> NDArray[np.int64]:
        if self._sums is None:
            self._sums = np.cumsum(self._weights)
        return self._sums

    def draw(self, rng: np.random.Generator) -> Cell:
        sums = self.sums()
        return self._cells[sums.searchsorted(int(rng.random() * sums[-1]), "right")]


class Paper:
    """A cell weighs 1/sqrt(times seen + 1). One with a level, room, position and keys gets the paper's bonuses too."""

    def __init__(self, archive: Archive, beside: Callable[[int, int, int], tuple[int, int]] | None = None) -> None:
        """`beside` takes a room, an x and a step along x, and gives the room and x there."""
        self._beside = beside or (lambda room, x, step: (room, x + step))
        self._levels = defaultdict[int, _WeightedCells](_WeightedCells)
        self._places: dict[Cell, _Place | None] = {}
        self._keys_at = defaultdict[_Place, dict[Cell, int]](dict)
        self.update(archive.cells.values())

    def update(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            for changed in [cell] if cell in self._places else self._add(cell):
                place = self._places[changed]
                self._levels[place[0] if place else 0].set(changed, round(self.weight(changed) * _UNIT))

    def choose(self, rng: np.random.Generator) -> Cell:
        levels = sorted(self._levels)
        shares = np.cumsum([self._levels[n].sums()[-1] * _LEVEL_DISCOUNT ** (levels[-1] - n) for n in levels])
        return self._levels[levels[shares.searchsorted(rng.random() * shares[-1])]].draw(rng)

    def weight(self, cell: Cell) -> float:
        """Before the discount for its level."""
        weight = 1 / math.sqrt(cell.seen + 1)
        if place := self._places[cell]:
            keys = self._keys_at[place][cell]
            weight += _NEIGHBOUR_BONUS * sum(keys not in self._keys_at[side].values() for side in self._sides(place))
            weight += _KEY_BONUS * (keys == max(self._keys_at[place].values()))
        return weight

    def _add(self, cell: Cell) -> list[Cell]:
        """Returns the cells whose weight this changes."""
        features = read_features(cell.features)
        if not all(isinstance(features.get(name), int) for name in ("keys", "level", "room", "x", "y")):
            self._places[cell] = None
            return [cell]
        place = self._places[cell] = features["level"], features["room"], features["x"], features["y"]
        self._keys_at[place][cell] = features["keys"]
        return [other for near in (place, *self._sides(place)) for other in self._keys_at[near]]

    def _sides(self, place: _Place) -> list[_Place]:
        level, room, x, y = place
        return [(level, *self._beside(room, x, step), y) for step in (-1, 1)]
