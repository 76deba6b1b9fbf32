"""What the search does once its best trajectory has run into the end of the game.

The highest score is then a dead end, and the way to more points is to win them sooner. So a sweep goes through
the episode from its start, a moment at a time, and explores from whatever has scored most by then.
"""

from collections.abc import Iterable
from functools import partial

from archive.memory import Archive, Cell
from goexplore.search.selectors.frontier import PriorityQueue
from goexplore.settings import ExploreSettings

MOMENT_STEPS = 32

_USUAL_CHOICE_EVERY = 4  # rollouts
_COST_OF_A_POINT = 10_000  # in visits, so that the score decides first


def is_due(archive: Archive, settings: ExploreSettings) -> bool:
    """Only for downscaled cells: others have their own idea of progress."""
    finished = archive.records.get("finished")
    if finished is None or not settings.sweep_rollouts or archive.counters.resolution is None:
        return False
    return archive.counters.swept > 0 or finished.score >= archive.records["score"].score > 0


def earliness(length: int) -> float:
    """Added to a region's progress. Each moment then has regions of its own, in which all details are new again."""
    return 1 / (2 + length // MOMENT_STEPS)


class Sweep:
    """An index of the cells by moment. It is built when first needed, as most runs never need it."""

    def __init__(self, archive: Archive, settings: ExploreSettings) -> None:
        self._archive, self._settings = archive, settings
        self._moments: dict[int, PriorityQueue[Cell]] = {}

    def update(self, cells: Iterable[Cell]) -> None:
        if self._moments:
            self._file(cells)

    def choose(self) -> Cell | None:
        """None leaves this rollout to the selector."""
        archive, counters = self._archive, self._archive.counters
        if not is_due(archive, self._settings) or counters.rollouts % _USUAL_CHOICE_EVERY == 0:
            return None
        if not self._moments:
            self._file(archive.cells.values())
        moment = counters.swept // self._settings.sweep_rollouts
        cell, finished = self._moments[moment].first() if moment in self._moments else None, archive.records["finished"]
        is_ahead = cell is not None and cell.state.score > finished.score
        counters.swept = counters.swept + 1 if is_ahead or moment * MOMENT_STEPS < finished.length else 0
        return cell

    def _file(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            moment = cell.state.length // MOMENT_STEPS
            if moment not in self._moments:
                self._moments[moment] = PriorityQueue(partial(_cost, moment))
            self._moments[moment].offer(cell)


def _cost(moment: int, cell: Cell) -> float | None:
    if cell.state.length // MOMENT_STEPS != moment:
        return None
    return (1 + cell.chosen + cell.seen) * (1 + cell.failures) - _COST_OF_A_POINT * cell.state.score
