"""Where actions are few and a cell is one state, trying each action once from each cell finds all, the shortest way."""

from collections import Counter
from collections.abc import Iterable

from archive.memory import Archive, Cell, RolloutPlan
from goexplore.cells.base import place_of
from goexplore.envs.observations import Part
from goexplore.envs.simulator import Simulator
from goexplore.search.heuristics import Heuristic, Planning, Proposals
from goexplore.search.selectors.frontier import PriorityQueue
from goexplore.settings import ExploreSettings

_MOST_ACTIONS = 16
_COST_OF_A_RANK, _COST_OF_PROGRESS = 1e5, -1e9  # They are in steps, so that progress decides first, and length last.


def count_branches(archive: Archive, settings: ExploreSettings, simulator: Simulator) -> int:
    """The number of actions if each is worth trying once, or 0. It is not where a step seldom leaves its cell."""
    controls = simulator.controls
    if not settings.uses("expansions") or settings.explorer != "varied" or simulator.env_spec.traits.holds_actions:
        return 0
    if simulator.env_spec.returns_by_replay and settings.uses("replay_cost"):  # Each single step would cost a replay.
        return 0
    parts = map(Part.model_validate, archive.counters.parts)
    is_binned = any((part.kind == "image" and not part.recurs) or part.is_binned(settings.bins) for part in parts)
    return 0 if is_binned or controls.is_continuous or controls.size > _MOST_ACTIONS else controls.size


class Expansions(Heuristic):
    """It takes the cells with the most progress first, then those at places not seen before, and then the nearest."""

    def _setup(self) -> None:
        self._ranks: dict[Cell, int] = {}  # The number of older cells at the same place.
        self._cells_at = Counter[str]()
        self._queue = PriorityQueue(self._cost)
        self.update(self.archive.cells.values())

    def update(self, cells: Iterable[Cell]) -> None:
        """New cells must come in the order of their ids."""
        for cell in cells:
            if cell not in self._ranks:
                place = place_of(cell.features) or cell.features or ""
                self._ranks[cell] = self._cells_at[place]
                self._cells_at[place] += bool(place)
            self._queue.offer(cell)

    def propose(self, planning: Planning, others: Proposals) -> Proposals:
        """The explorer keeps some turns, as the cells to expand may never run out."""
        while True:
            if planning.turn % self.search.explores_every == 0:
                yield next(others)
            elif cell := self._queue.first():
                cell.is_expanded = True
                yield cell, RolloutPlan(expands=True)
            elif self._more_will_come():
                return
            else:
                yield next(others)

    def _more_will_come(self) -> bool:
        """The expansions under way will bring more cells to expand, at a fraction of a random rollout's cost.

        But once they collect points, they may chase small ones to the episode's end, and leave no time for the rest.
        """
        gains = [rollout.start.gain for rollout in self.archive.planned if "expands" in rollout.plan]
        return bool(gains) and not any(gains)

    def _cost(self, cell: Cell) -> float | None:
        if cell.is_expanded:
            return None
        return _COST_OF_PROGRESS * cell.region.progress + _COST_OF_A_RANK * self._ranks[cell] + cell.state.length
