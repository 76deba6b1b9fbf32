"""Reusing routes: a way across a room, found with one inventory or on one level, is the first thing tried with another.

A route is made of the quickest transitions seen between places. An exit is a transition into another room, or one that
changes the progress. Its name says which room, and by how much.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any

import numpy as np

from archive.memory import Archive, Cell, Region
from archive.trajectories import State
from goexplore.cells.base import Description, place_of, read_features
from goexplore.search.guides import mark_of_place
from goexplore.search.rollouts import RolloutResult

_TAKEN = -1
_LONGEST_EXIT = 16  # steps. Only first visits are reported, so a longer one may have crossed a whole room.
_SPACING = 4  # the nth attempt at an exit waits until its region has been chosen this many times n cubed
_UNASKED_ATTEMPTS = 4  # at an exit. Later ones wait for the selector.
_CARRIED_A_BATCH = 4
_TO_GO_WEIGHT = 1.5  # of the steps that a route promises, as the quickest transitions are seldom matched

Proposal = tuple[Cell, dict[str, Any]]  # the cell to start from, and the rollout's plan


def _room(place: str) -> str:
    return place.rpartition("/")[0]


@lru_cache(maxsize=10_000)
def _room_of(area: str) -> str:
    return " ".join(word for word in area.split(" ") if not word.startswith("level="))


def _exit(source: str, target: str) -> str | None:
    place, _, change = target.partition("|")
    return f"{_room(place)}|{change}" if change or _room(place) != _room(source) else None


def learn_transitions(archive: Archive, origin: Cell | None, start: State, result: RolloutResult) -> None:
    """Those of a rollout before its first death. The exits among them count as taken by the regions they leave."""
    if not isinstance(result.actions, bytes) or not (result.visits and place_of(result.visits[0].cell.features)):
        return
    stops = [(0, Description(b"", origin.features, origin.region.area, _progress(origin)), 0.0)] if origin else []
    first_death = result.deaths[0] if result.deaths else math.inf
    stops += [(visit.step, visit.cell, visit.gain) for visit in result.visits if visit.step < first_death]
    for (first, before, gain), (last, after, _) in pairwise(stops):
        source, target = place_of(before.features), mark_of_place(after, before.progress or 0)
        if not source or source == target or not place_of(after.features):
            continue
        if _exit(source, target) and last - first > _LONGEST_EXIT:
            continue
        archive.places.add(target.partition("|")[0])
        if (known := archive.transitions.get((source, target))) is None or last - first < len(known):
            way = result.actions[first:last]
            archive.transitions[source, target] = archive.changes.transitions[source, target] = way
        progress = start.gain + gain if before.progress is None else before.progress
        if (name := _exit(source, target)) and (region := archive.regions.get((before.area, progress))):
            _count(archive, region, name, _TAKEN)


def reopen(archive: Archive, region: Region, came_from: Region) -> None:
    """It has been entered for the first time, or much sooner. Its ways on are to be taken, but not the way back."""
    region.attempts = {f"{_room_of(came_from.area)}|": _TAKEN}
    archive.changes.regions.add(region)


def _count(archive: Archive, region: Region, name: str, attempts: int) -> None:
    if region.attempts.get(name) != attempts:
        region.attempts[name] = attempts
        archive.changes.regions.add(region)


class Routes:
    """An index over the archive's transitions, and over its cells that have a place."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._filed = archive, 0
        self._sources = defaultdict[str, set[str]](set)  # by target, within a room
        self._exits = defaultdict[str, dict[str, set[tuple[str, str]]]](lambda: defaultdict(set))  # by room, by name
        self._regions = defaultdict[str, set[Region]](set)  # by room
        self._homes: dict[Cell, Region] = {}
        self._cells: dict[Region, set[Cell]] = {}
        self._lengths: dict[Region, int] = {}  # the least among its cells, once that has been asked for
        self._open: set[Region] = set()  # at least those that have an exit to attempt unasked
        self.update(archive.cells.values())

    def update(self, cells: Iterable[Cell]) -> None:
        transitions = self._archive.transitions
        for transition in islice(reversed(transitions), len(transitions) - self._filed):
            self._file(*transition)
        self._filed = len(transitions)
        for cell in (cell for cell in cells if place_of(cell.features)):
            region, before = cell.region, self._homes.get(cell, cell.region)
            self._homes[cell] = region
            self._cells.setdefault(region, set()).add(cell)
            self._regions[_room_of(region.area)].add(region)
            self._open.add(region)
            self._lengths.pop(region, None)
            if before is not region:
                self._lengths.pop(before, None)
                self._cells[before].remove(cell)
                if not self._cells[before]:
                    del self._cells[before]

    def due(self, rng: np.random.Generator, carries: bool) -> Iterator[Proposal]:
        """The attempts that need not wait for the selector: the first few at each exit of the highest tier.

        If it `carries`, some more are for the tiers behind, where the progress is greatest for the steps taken.
        """
        tier, planned = self._archive.counters.tier or 0, self._archive.planned
        busy = {rollout.region for rollout in planned if "route" in rollout.plan}
        made = {region: self._next_exit(region)[0] for region in self._open if region in self._cells}
        self._open = {region for region in made if made[region] < _UNASKED_ATTEMPTS}
        leading = {each for each in self._open if each.progress >= tier and not (made[each] and each in busy)}
        for region in sorted(leading, key=lambda each: (-each.progress, -each.id)):
            yield from self._attempt(region, rng)
            while not self._next_exit(region)[0]:
                yield from self._attempt(region, rng)
        if carries and (behind := self._open - busy - leading):
            first, last = (pick(self._cells, key=lambda each: (each.progress, -each.id)) for pick in (min, max))
            rate = (last.progress - first.progress) / max(self._length(last), 1)
            worth = {region: (region.progress - rate * self._length(region), region.id) for region in behind}
            for region in heapq.nlargest(_CARRIED_A_BATCH, worth, key=worth.__getitem__):
                yield from self._attempt(region, rng, explores=False)

    def propose(self, region: Region, rng: np.random.Generator) -> Proposal | None:
        """For a region that the selector has chosen, if it is time for another attempt."""
        is_due = region in self._cells and region.chosen >= _SPACING * self._next_exit(region)[0] ** 3
        return next(self._attempt(region, rng), None) if is_due else None

    def _length(self, region: Region) -> int:
        if region not in self._lengths:
            self._lengths[region] = min(cell.state.length for cell in self._cells[region])
        return self._lengths[region]

    def _next_exit(self, region: Region) -> tuple[float, str]:
        """That with the fewest attempts, after their number. Those at an item count double, as it may well be gone."""
        attempts = ((region.attempts.get(name, 0), name) for name in self._exits.get(_room_of(region.area), ()))
        weighed = ((made if name.endswith("|") else 2 * made, name) for made, name in attempts if made != _TAKEN)
        return min(weighed, default=(math.inf, ""))

    def _attempt(self, region: Region, rng: np.random.Generator, explores: bool = True) -> Iterator[Proposal]:
        """One, unless none of its cells has a way to the exit."""
        name = self._next_exit(region)[1]
        made = region.attempts.get(name, 0)
        _count(self._archive, region, name, made + 1)
        ways = self._ways_to(self._exits[_room_of(region.area)][name])
        able = [each for each in self._cells[region] if place_of(each.features) in ways]
        if not able:
            return
        able.sort(key=lambda each: (each.state.length + _TO_GO_WEIGHT * ways[place_of(each.features)][0], each.id))
        start = able[(int(rng.geometric(1 / (1 + made))) - 1) % len(able)]  # the best may be doomed
        route, place = [], place_of(start.features)
        while place in ways:
            route.append([place, list(self._archive.transitions[place, ways[place][1]])])
            place = ways[place][1]
        route.append([place, []])
        yield start, {"route": route, "progress": _progress(start) or 0, "attempt": made + 1, "explores": explores}

    def _ways_to(self, exits: Iterable[tuple[str, str]]) -> dict[str, tuple[int, str]]:
        """For each place that leads to one of these: the steps to go, and the next place. This is Dijkstra's."""
        transitions, ways = self._archive.transitions, dict[str, tuple[int, str]]()
        queue = sorted((len(transitions[each]), *each) for each in exits)
        while queue:
            steps, place, target = heapq.heappop(queue)
            if place not in ways:
                ways[place] = steps, target
                for source in self._sources[place] - ways.keys():
                    heapq.heappush(queue, (steps + len(transitions[source, place]), source, place))
        return ways

    def _file(self, source: str, target: str) -> None:
        if name := _exit(source, target):
            self._exits[_room(source)][name].add((source, target))
            self._open |= self._regions[_room(source)]
        else:
            self._sources[target].add(source)


def _progress(cell: Cell) -> float | None:
    return read_features(cell.features).get("progress")
