"""The default selector. It chooses a stage of progress, then a region in it, then a cell in that.

At each level it takes what has had least effort for its promise, so nothing is ever given up.
"""

import math
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from archive.memory import Archive, Cell, Region
from goexplore.search.selectors.brinks import FAR, Brinks
from goexplore.search.selectors.cheapest import Cheapest

_COST_OF_AN_IDLE_ROLLOUT = 0.15
_COST_OF_A_SPENT_REGION = 500
_MOST_EXITS = 3


@dataclass(eq=False)
class Stage:
    """The regions whose progress has the same whole part, which is the stage's id."""

    id: int
    regions: Cheapest[Region]
    chosen: int = 0


class Frontier:
    """The least-visited cell of a region that still yields cells, at a stage that is far ahead."""

    def __init__(self, archive: Archive) -> None:
        self._cells: dict[Region, Cheapest[Cell]] = {}
        self._counted: dict[Region, int] = {}  # how much of a region's `chosen` its stage includes
        self._stages: dict[int, Stage] = {}
        self._stage_queue: Cheapest[Stage] = Cheapest(self._stage_cost)
        self._stage_ids: list[float] = []  # ascending
        self._progress_in: defaultdict[str, list[float]] = defaultdict(list)  # by area, ascending
        self._brinks = Brinks().widened(archive.regions.values())
        for region in archive.regions.values():
            self._note(region)
        self.update(archive.cells.values())

    def update(self, cells: Iterable[Cell]) -> None:
        cells = list(cells)
        regions = {region: self._note(region) for region in dict.fromkeys(cell.region for cell in cells)}
        before, self._brinks = self._brinks, self._brinks.widened(regions)
        for cell in cells:
            self._cells[cell.region].offer(cell)
        if self._brinks != before:  # a region that had seemed crossed may now have a brink, which makes it cheaper
            for region, queue in self._cells.items():
                if self._brinks.of(region) != before.of(region):
                    queue.offer_all_again()
                    regions[region] = self._note(region)
        for region, stage in regions.items():
            stage.regions.offer(region)
            self._stage_queue.offer(stage)

    def choose(self, rng: np.random.Generator) -> Cell:
        stage = self._stage_queue.first()
        region = stage.regions.first() if stage else None
        cell = self._cells[region].first() if region else None
        assert cell is not None, "an archive always has a cell, and what is empty has no cost"
        return cell

    def _stage_cost(self, stage: Stage) -> float | None:
        """The second stage gets a quarter of the first's rollouts, the third a ninth, and so on.

        A stage whose regions are all spent gets less: its last reward may have been a trap.
        """
        region_cost = stage.regions.least_cost()
        if region_cost is None:
            return None
        spent = region_cost / _COST_OF_A_SPENT_REGION
        return (1 + stage.chosen) * (1 + _count_above(self._stage_ids, stage.id)) ** 2 * (1 + spent)

    def _region_cost(self, region: Region) -> float | None:
        """High once it is well trodden, has led to other regions, or has been reached with more progress."""
        cell_cost = self._cells[region].least_cost()
        if cell_cost is None:
            return None
        distance = FAR if self._brinks.of(region) == (None, None) else 0
        effort = cell_cost + _COST_OF_AN_IDLE_ROLLOUT * region.idle * (1 + distance)
        overtaken = _count_above(self._progress_in[region.area], region.progress)
        return effort * (1 + min(region.exits, _MOST_EXITS)) * (1 + overtaken) ** 2

    def _cell_cost(self, region: Region, cell: Cell) -> float | None:
        """A cell that few rollouts pass through is at an edge of what is known."""
        if cell.region is not region:
            return None
        return (1 + cell.chosen + cell.seen) * (1 + cell.failures) * (1 + self._brinks.distance(cell))

    def _note(self, region: Region) -> Stage:
        number = math.floor(region.progress)
        if number not in self._stages:
            self._stages[number] = Stage(number, Cheapest(self._region_cost))
            insort(self._stage_ids, number)
        if region not in self._cells:
            self._cells[region] = Cheapest(partial(self._cell_cost, region))
            insort(self._progress_in[region.area], region.progress)
        stage = self._stages[number]
        stage.chosen += region.chosen - self._counted.get(region, 0)
        self._counted[region] = region.chosen
        return stage


def _count_above(ascending: list[float], value: float) -> int:
    return len(ascending) - bisect_right(ascending, value)
