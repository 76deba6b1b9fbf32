"""The selection weights of Ecoffet et al. 2021."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from archive.memory import Archive, Cell
from goexplore.cells import montezuma_revenge

_NEIGHBOUR_BONUS = 0.1
_KEY_BONUS = 1.0
_LEVEL_DISCOUNT = 0.1
_UNIT = 2**32  # weights are whole multiples of 1/_UNIT, so that sums do not depend on the order of updates

_Place = tuple[int, int, int, int]  # level, room, x, y


def weight(seen: int, missing_neighbours: int = 0, most_keys: bool = False) -> float:
    return 1 / math.sqrt(seen + 1) + _NEIGHBOUR_BONUS * missing_neighbours + _KEY_BONUS * most_keys


class WeightedCells:
    """A Fenwick tree: changing a weight and drawing a cell both take logarithmic time."""

    def __init__(self) -> None:
        self.total = 0
        self._cells: list[Cell] = []
        self._slots: dict[Cell, int] = {}  # from 1
        self._weights = [0]
        self._sums = [0]

    def set(self, cell: Cell, weight: int) -> None:
        slot = self._slots.get(cell) or self._append(cell)
        change = weight - self._weights[slot]
        self._weights[slot] = weight
        self.total += change
        while slot < len(self._sums):
            self._sums[slot] += change
            slot += slot & -slot

    def at(self, fraction: float) -> Cell:
        remaining, slot = int(fraction * self.total), 0
        for bit in reversed(range(len(self._cells).bit_length())):
            ahead = slot + (1 << bit)
            if ahead < len(self._sums) and self._sums[ahead] <= remaining:
                slot, remaining = ahead, remaining - self._sums[ahead]
        return self._cells[min(slot, len(self._cells) - 1)]

    def _append(self, cell: Cell) -> int:
        self._cells.append(cell)
        slot = self._slots[cell] = len(self._cells)
        self._weights.append(0)
        self._sums.append(sum(self._sums[slot - (1 << bit)] for bit in range((slot & -slot).bit_length() - 1)))
        return slot


class Paper:
    """The paper's: weight 1/sqrt(times seen + 1), with its bonuses for Montezuma's Revenge."""

    def __init__(self, archive: Archive, joins_rooms: bool = False) -> None:
        """With `joins_rooms`, a cell at a room's edge has its neighbour in the next room of the pyramid."""
        self._joins_rooms = joins_rooms
        self._levels: defaultdict[int, WeightedCells] = defaultdict(WeightedCells)
        self._positions: dict[Cell, tuple[_Place, int] | None] = {}  # with the number of keys
        self._at: defaultdict[_Place, dict[Cell, int]] = defaultdict(dict)
        self.update(archive.cells.values())

    def update(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            for changed in [cell] if cell in self._positions else self._add(cell):
                position = self._positions[changed]
                level = position[0][0] if position else 0
                self._levels[level].set(changed, round(self.weight(changed) * _UNIT))

    def choose(self, rng: np.random.Generator) -> Cell:
        levels = sorted(self._levels)
        shares = np.array([self._levels[n].total * _LEVEL_DISCOUNT ** (levels[-1] - n) for n in levels])
        level = levels[int(np.searchsorted(shares.cumsum(), rng.random() * shares.sum()))]
        return self._levels[level].at(rng.random())

    def weight(self, cell: Cell) -> float:
        """Before the discount for its level."""
        position = self._positions[cell]
        if position is None:
            return weight(cell.seen)
        place, keys = position
        missing = sum(keys not in self._at[side].values() for side in self._sides(place))
        return weight(cell.seen, missing, keys == max(self._at[place].values()))

    def _add(self, cell: Cell) -> list[Cell]:
        """Returns the cells whose weight this changes."""
        features = json.loads(cell.features) if cell.features and '"keys"' in cell.features else {}
        values = [features.get(name) for name in ("level", "room", "x", "y", "keys")]
        if not all(isinstance(value, int) for value in values):
            self._positions[cell] = None
            return [cell]
        place: _Place = tuple(values[:4])  # type: ignore[assignment]
        self._positions[cell] = place, features["keys"]
        self._at[place][cell] = features["keys"]
        return [other for near in (place, *self._sides(place)) for other in self._at[near]]

    def _sides(self, place: _Place) -> list[_Place]:
        level, room, x, y = place
        if self._joins_rooms:
            return [(level, *montezuma_revenge.beside(room, x, step), y) for step in (-1, 1)]
        return [(level, room, x + step, y) for step in (-1, 1)]
