"""The default selector. It chooses a tier of progress, then a region in it, then a cell in that.

At each level it takes the one of least cost. A choice raises that cost, so nothing is given up for good.
"""

import heapq
import math
from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from archive.memory import Archive, Cell, Region
from goexplore.cells.base import read_features

FAR = 7  # This is in units of x. A region that has been crossed, or has no positions, is this far from any edge.
_WALL = 0.12  # A region that ends within this share of the screen's width from its side has reached that side.

_COST_OF_AN_IDLE_ROLLOUT = 0.15
_COST_OF_A_ROLLOUT_IN_ITS_AREA = 0.4  # Routes pass on what the area's other regions have found.
_COST_OF_A_SPENT_REGION = 500
_COST_OF_AN_AWAITED_ROUTE = 50  # A known route that is under way will probably spare the random rollouts.
_MOST_EXITS = 3


class ExploredEdges(NamedTuple):
    """The screen's edges are taken to be the least and the greatest x of any region."""

    left: float = math.inf
    right: float = -math.inf

    def widened(self, regions: Iterable[Region]) -> "ExploredEdges":
        left, right = self
        for region in regions:
            if region.left is not None and region.right is not None:
                left, right = min(left, region.left), max(right, region.right)
        return ExploredEdges(left, right)

    def of(self, region: Region) -> tuple[float | None, float | None]:
        """The region's left and right ends, where they fall short of the edge."""
        if region.left is None or region.right is None:
            return None, None
        margin = _WALL * (self.right - self.left)
        return (
            region.left if region.left > self.left + margin else None,
            region.right if region.right < self.right - margin else None,
        )

    def distance(self, cell: Cell) -> float:
        """It may only rise as the region widens, so it starts at 0, before any of the region's cells is safe."""
        x = read_features(cell.features).get("x")
        if x is None:
            return FAR
        if cell.region.left is None:
            return 0
        left, right = self.of(cell.region)
        nearest: float = min(FAR if left is None else x - left, FAR if right is None else right - x, FAR)
        return max(nearest, 0)


T = TypeVar("T", Cell, Region, "Tier")


class PriorityQueue(Generic[T]):
    """Finds the item of least cost, and of those the highest id. A cost may rise unannounced, but not fall.

    A cost of None means that the item has left.
    """

    def __init__(self, cost: Callable[[T], float | None]) -> None:
        self._cost: Callable[[T], float | None] = cost
        self._heap: list[tuple[float, int, T]] = []
        self._filed: dict[T, float] = {}

    def offer(self, item: T) -> None:
        cost = self._cost(item)
        if cost is not None and cost < self._filed.get(item, math.inf):
            self._filed[item] = cost
            heapq.heappush(self._heap, (cost, -item.id, item))

    def offer_all_again(self) -> None:
        for item in list(self._filed):
            self.offer(item)

    def least_cost(self) -> float | None:
        return None if self.first() is None else self._heap[0][0]

    def first(self) -> T | None:
        while self._heap:
            filed, _, item = self._heap[0]
            if self._filed.get(item) == filed == self._cost(item):
                return item
            heapq.heappop(self._heap)
            if self._filed.get(item) == filed:
                del self._filed[item]
                self.offer(item)
        return None


@dataclass(eq=False)
class Tier:
    """The regions whose progress has the same whole part, which is the tier's id."""

    id: int
    regions: PriorityQueue[Region]
    chosen: int = 0


class Frontier:
    """The least-visited cell of a region that still yields cells, at a tier that is far ahead."""

    def __init__(self, archive: Archive, rollout_steps: float = math.inf) -> None:
        """If `rollout_steps` are given, a return costs a cell's length, and is weighed against them."""
        self._archive = archive
        self._rollout_steps = rollout_steps
        self._cells: dict[Region, PriorityQueue[Cell]] = {}
        self._counted = Counter[Region]()  # How much of a region's `chosen` its tier includes.
        self._twins = defaultdict[Cell, set[Cell]](set)  # They share their cell's turns, or they would drown the rest.
        self._awaited: set[Region] = set()  # Their cost falls when the attempt ends, whichever cells are touched.
        self._tiers: dict[int, Tier] = {}
        self._tier_queue = PriorityQueue(self._tier_cost)
        self._tier_ids: list[float] = []  # ascending
        self._progress_in = defaultdict[str, list[float]](list)  # by area, ascending
        self._edges = ExploredEdges().widened(archive.regions.values())
        for region in archive.regions.values():
            self._note(region)
        self.update(archive.cells.values())

    def update(self, cells: Iterable[Cell]) -> None:
        changed = []
        regions = set(self._awaited)
        for cell in cells:
            first = self._archive.first_of(cell)
            if first:
                self._twins[first].add(cell)
            changed.append(first or cell)
            regions |= {cell.region, changed[-1].region}
        self._awaited = {region for region in regions if region.awaited}
        for region in regions:
            self._note(region)
        before = self._edges
        self._edges = before.widened(regions)
        for cell in changed:
            self._cells[cell.region].offer(cell)
        if self._edges != before:  # A region that had seemed crossed may now have an edge, which makes it cheaper.
            for region, queue in self._cells.items():
                if self._edges.of(region) != before.of(region):
                    queue.offer_all_again()
                    regions.add(region)
        for region in regions:
            tier = self._tiers[math.floor(region.progress)]
            tier.regions.offer(region)
            self._tier_queue.offer(tier)

    def choose(self, rng: np.random.Generator) -> Cell:
        tier = self._tier_queue.first()
        region = tier.regions.first() if tier else None
        cell = self.choose_among([region]) if region else None
        assert cell is not None, "an archive always has a cell, and what is empty has no cost"
        return cell

    def choose_among(self, regions: Iterable[Region]) -> Cell | None:
        """In the cheapest of these, whatever their tiers."""
        costs = {region: cost for region in regions if (cost := self._region_cost(region)) is not None}
        cell = self._cells[min(costs, key=lambda each: (costs[each], -each.id))].first() if costs else None
        return cell and min(
            [cell, *self._twins.get(cell, ())], key=lambda each: ((1 + each.chosen) * (1 + each.failures), -each.id)
        )

    def _tier_cost(self, tier: Tier) -> float | None:
        """The second tier gets a quarter of the first's rollouts, the third a ninth, and so on.

        A tier whose regions are all spent gets less: its last reward may have been a trap.
        """
        region_cost = tier.regions.least_cost()
        if region_cost is None:
            return None
        spent = region_cost / _COST_OF_A_SPENT_REGION
        return (1 + tier.chosen) * (1 + _count_above(self._tier_ids, tier.id)) ** 2 * (1 + spent)

    def _region_cost(self, region: Region) -> float | None:
        """High once it is well trodden, has led to other regions, or has been reached with more progress."""
        cell_cost = self._cells[region].least_cost()
        if cell_cost is None:
            return None
        distance = FAR if self._edges.of(region) == (None, None) else 0
        siblings = self._archive.regions_of[region.area] if region.attempts else ()
        others = sum(each.chosen for each in siblings if each is not region)
        rollouts = _COST_OF_AN_IDLE_ROLLOUT * region.idle + _COST_OF_A_ROLLOUT_IN_ITS_AREA * others
        effort = cell_cost + rollouts * (1 + distance)
        overtaken = _count_above(self._progress_in[region.area], region.progress)
        effort += _COST_OF_AN_AWAITED_ROUTE * bool(region.awaited)
        return effort * (1 + min(region.exits, _MOST_EXITS)) * (1 + overtaken) ** 2

    def _cell_cost(self, region: Region, cell: Cell) -> float | None:
        """A cell that few rollouts pass through is at an edge of what is known."""
        if cell.region is not region:
            return None
        chosen = cell.chosen
        failures = cell.failures
        for twin in self._twins.get(cell, ()):
            chosen += twin.chosen
            failures = min(failures, twin.failures)
        replay = cell.state.length / self._rollout_steps
        return (1 + chosen + cell.seen) * (1 + failures) * (1 + self._edges.distance(cell)) * (1 + replay)

    def _note(self, region: Region) -> None:
        number = math.floor(region.progress)
        if number not in self._tiers:
            self._tiers[number] = Tier(number, PriorityQueue(self._region_cost))
            insort(self._tier_ids, number)
        if region not in self._cells:
            self._cells[region] = PriorityQueue(partial(self._cell_cost, region))
            if region.progress not in self._progress_in[region.area]:
                insort(self._progress_in[region.area], region.progress)
        self._tiers[number].chosen += region.chosen - self._counted[region]
        self._counted[region] = region.chosen


def _count_above(ascending: list[float], value: float) -> int:
    return len(ascending) - bisect_right(ascending, value)
