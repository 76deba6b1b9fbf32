"""Where actions are few and a cell is one state, trying each action once from each cell finds all, the shortest way."""

from collections import Counter
from collections.abc import Iterable

from archive.memory import Archive, Cell
from goexplore.cells.base import place_of
from goexplore.search.selectors.frontier import PriorityQueue

MOST_ACTIONS = 16

_COST_OF_A_RANK, _COST_OF_PROGRESS = 1e5, -1e9  # in steps, so that each decides before the last


class Expansions:
    """The cells that are still to be expanded: the most progress first, then places not seen before, then the nearest.

    A cell's rank is the number of older cells at its place.
    """

    def __init__(self, archive: Archive) -> None:
        self._ranks: dict[Cell, int] = {}
        self._cells_at = Counter[str]()
        self._queue = PriorityQueue(self._cost)
        self.update(archive.cells.values())

    def update(self, cells: Iterable[Cell]) -> None:
        """New cells must come in the order of their ids."""
        for cell in cells:
            if cell not in self._ranks:
                place = place_of(cell.features) or cell.features or ""
                self._ranks[cell] = self._cells_at[place]
                self._cells_at[place] += bool(place)
            self._queue.offer(cell)

    def choose(self) -> Cell | None:
        if cell := self._queue.first():
            cell.is_expanded = True
        return cell

    def _cost(self, cell: Cell) -> float | None:
        if cell.is_expanded:
            return None
        return _COST_OF_PROGRESS * cell.region.progress + _COST_OF_A_RANK * self._ranks[cell] + cell.state.length
