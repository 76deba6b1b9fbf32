"""Reusing routes: a way across a room, found with one inventory or on one level, is the first thing tried with another.

This decides which region attempts which exit, and when.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from archive.memory import Archive, Cell, Counters, Plan, Proposal, Region
from archive.trajectories import State
from goexplore.cells.base import place_of, read_features, room_of
from goexplore.search.rollouts import RolloutResult
from goexplore.search.transitions import Graph, learn_transitions, room_of_place

_TAKEN = -1
# The attempts at an exit that need not wait for the selector, if any region of that area has taken it, and if none has.
_ATTEMPTS_IF_TAKEN, _ATTEMPTS_IF_NOT = 6, 3
_SPACING = 16  # later ones wait until the region has been chosen this many times (attempts / those) cubed
_WIDEST_SPACING = 64  # but no more times than this for each attempt so far
_MOST_UNDER_WAY = 2  # from a region, unless they are first attempts
_DEATHS_AT_A_LIMIT = 8
_WELL_BEFORE = 16  # steps that each of those rollouts must have lived, as a doomed state is no limit
_LATE, _LEEWAY = 0.8, 1.1  # of the limit's steps. A game's clock may stop during a death.
_AT_THE_FAR_END = 0.4  # the chance of starting from the furthest place, and then from each one before it
_TO_GO_WEIGHT = 1.5  # of the steps that a route promises, as the quickest transitions are seldom matched


def learn(archive: Archive, origin: Cell | None, start: State, result: RolloutResult) -> None:
    """A rollout's transitions. The exits among them count as taken by the regions that they leave."""
    for name, cell, gain in learn_transitions(archive, origin, result):
        progress = rounded(archive, start.gain + gain) if cell.progress is None else cell.progress
        if region := archive.regions.get((cell.area, progress, cell.key_rooms)):
            _count(archive, region, name, _TAKEN)
    _learn_horizon(archive.counters, start, result)


def rounded(archive: Archive, gain: float) -> float:
    """As a region's progress. Outside Atari rewards may come in any size, and each sum would be a region."""
    return float(f"{gain:.2g}") if archive.counters.restoring else gain


def _learn_horizon(counters: Counters, start: State, result: RolloutResult) -> None:
    """A game whose clock has run out may never end its episode. But all ways then die at one length."""
    lived, deaths = len(result.actions), set(result.deaths)
    while lived in deaths:
        lived -= 1
    if start.length + lived > counters.horizon:
        counters.horizon, counters.deaths_at_horizon = start.length + lived, 0
    if start.length + lived == counters.horizon and _WELL_BEFORE <= lived < len(result.actions):
        counters.deaths_at_horizon += 1
    if counters.deaths_at_horizon >= _DEATHS_AT_A_LIMIT:
        counters.step_limit = counters.horizon


def reopen(archive: Archive, region: Region, came_from: Region) -> None:
    """It has been entered for the first time, or much sooner. Its ways on are to be taken, but not the way back."""
    region.attempts, region.idle = {f"{room_of(came_from.area)}|": _TAKEN}, 0
    archive.changes.regions.add(region)


def _count(archive: Archive, region: Region, name: str, attempts: int) -> None:
    if region.attempts.get(name) != attempts:
        region.attempts[name] = attempts
        archive.changes.regions.add(region)


@dataclass
class _Tally:
    """How the regions of one area have fared with one exit."""

    attempts: int = 0  # by those that have not taken it
    taken_at: dict[int, float] = field(default_factory=dict)  # by tier, the most progress with which it was taken


class Routes:
    """An index over the archive's cells that have a place."""

    def __init__(self, archive: Archive) -> None:
        self._archive, self._graph, self._regions_filed = archive, Graph(archive), 0
        self._areas = defaultdict[str, set[str]](set)  # by room
        self._regions = defaultdict[str, list[Region]](list)  # by area
        self._tallies: dict[str, dict[str, _Tally]] = {}  # by area and exit, once they have been asked for
        self._homes: dict[Cell, Region] = {}
        self._cells: dict[Region, set[Cell]] = {}
        self._lengths: dict[Region, int] = {}  # the least among its cells, once that has been asked for
        self._open: set[Region] = set()  # at least those that have an exit to attempt unasked
        self.update(archive.cells.values())

    def update(self, cells: Iterable[Cell]) -> None:
        regions = self._archive.regions
        for region in islice(reversed(regions.values()), len(regions) - self._regions_filed):
            self._areas[room_of(region.area)].add(region.area)
            self._regions[region.area].append(region)
        self._regions_filed = len(regions)
        cells = [cell for cell in cells if place_of(cell.features)]
        for cell in cells:
            region, before = cell.region, self._homes.get(cell, cell.region)
            self._homes[cell] = region
            self._cells.setdefault(region, set()).add(cell)
            self._lengths.pop(region, None)
            if before is not region:
                self._lengths.pop(before, None)
                self._cells[before].remove(cell)
                if not self._cells[before]:
                    del self._cells[before]
        for area in {cell.region.area for cell in cells}.union(*map(self._areas.__getitem__, self._graph.update())):
            self._look_again(area)

    def due(self, rng: np.random.Generator) -> Iterator[Proposal]:
        """The top tier's attempts that need not wait for the selector."""
        if not self._graph.exits:
            return
        tier = math.floor(self._lead().progress)
        leading = [region for region in self._open if region.progress >= tier]
        for region in sorted(leading, key=lambda each: (-each.progress, -each.id)):
            if self._is_open(region) and not (region.awaited and self._next_exit(region)[0]):
                yield from self._attempt(region, rng)
                while not self._next_exit(region)[0]:
                    yield from self._attempt(region, rng)

    def is_late(self) -> bool:
        """Whether the episode's end has come so near that more progress needs a quicker way."""
        counters = self._archive.counters
        if not self._graph.exits or not counters.step_limit or counters.horizon > _LEEWAY * counters.step_limit:
            return False
        return _LATE * counters.step_limit <= self._length(self._lead())

    def uncharted(self) -> list[Region]:
        """Of each area with no known way through: its best region in the top tier or, if that is late, its quickest."""
        if not self._graph.exits:
            return []
        lead, found = self._lead(), []
        is_late = self.is_late()
        for area, regions in self._regions.items():
            if not self._graph.leads_through(room_of(area)) and (held := self._cells.keys() & regions):
                best = max(held, key=lambda each: (-self._length(each) if is_late else each.progress, -each.id))
                if is_late or best.progress >= math.floor(lead.progress):
                    found.append(best)
        return found

    def at_a_dead_end(self, rng: np.random.Generator) -> Proposal | None:
        """Near the far end of one, in any region and at any time, as all that is wanted is a transition."""
        if not (dead_ends := self._graph.dead_ends()):
            return None
        places = dead_ends[rng.integers(len(dead_ends))]
        place = places[-int(rng.geometric(_AT_THE_FAR_END)) % len(places)]
        regions = (region for area in self._areas[room_of_place(place)] for region in self._regions[area])
        cells = [each for region in regions for each in self._cells.get(region, ()) if place_of(each.features) == place]
        cells.sort(key=lambda each: each.id)
        return (cells[rng.integers(len(cells))], Plan(is_short=True)) if cells else None

    def propose(self, region: Region, rng: np.random.Generator) -> Proposal | None:
        """For a region that the selector has chosen, if it is time for another attempt."""
        if region not in self._cells or region.awaited >= _MOST_UNDER_WAY:
            return None
        share, name = self._next_exit(region)
        is_due = name and region.chosen >= min(_SPACING * share**3, _WIDEST_SPACING * region.attempts.get(name, 0))
        return next(self._attempt(region, rng), None) if is_due else None

    def _length(self, region: Region) -> int:
        if region not in self._lengths:
            self._lengths[region] = min(cell.state.length for cell in self._cells[region])
        return self._lengths[region]

    def _lead(self) -> Region:
        return max(self._cells, key=lambda region: (region.progress, -region.id))

    def _is_open(self, region: Region) -> bool:
        if region not in self._cells or self._next_exit(region)[0] >= 1:
            self._open.discard(region)
        return region in self._open

    def _next_exit(self, region: Region) -> tuple[float, str]:
        """That which has used the least share of its unasked attempts, after that share."""
        shares = []
        for name in self._graph.exits.get(room_of(region.area), ()):
            made, tally = region.attempts.get(name, 0), self._tally(region.area)[name]
            change = name.rpartition("|")[2]
            # A key that has been spent is of use only for the ways that are shut to those who still hold it.
            is_outdone = not change and tally.taken_at.get(math.floor(region.progress), -math.inf) > region.progress
            if made != _TAKEN and not is_outdone:
                allowed = _ATTEMPTS_IF_TAKEN if tally.taken_at else max(_ATTEMPTS_IF_NOT - (tally.attempts - made), 1)
                shares.append((made / math.ceil(allowed / 2 if change else allowed), name))  # an item may well be gone
        return min(shares, default=(math.inf, ""))

    def _tally(self, area: str) -> dict[str, _Tally]:
        if area not in self._tallies:
            tallies = self._tallies[area] = defaultdict(_Tally)
            for region in sorted(self._regions[area], key=lambda each: each.progress):
                for name, made in region.attempts.items():
                    if made == _TAKEN:
                        tallies[name].taken_at[math.floor(region.progress)] = region.progress
                    else:
                        tallies[name].attempts += made
        return self._tallies[area]

    def _look_again(self, area: str) -> None:
        self._tallies.pop(area, None)
        if room_of(area) in self._graph.exits:
            self._open.update(self._regions[area])

    def _attempt(self, region: Region, rng: np.random.Generator) -> Iterator[Proposal]:
        """One, unless none of its cells has a way to the exit."""
        name = self._next_exit(region)[1]
        made = region.attempts.get(name, 0)
        _count(self._archive, region, name, made + 1)
        self._tally(region.area)[name].attempts += 1
        ways = self._graph.ways_to(room_of(region.area), name)
        able = [each for each in self._cells[region] if place_of(each.features) in ways]
        if not able:
            return
        weight = _TO_GO_WEIGHT * (made % 2 == 0)  # every second one is from the entrance, with room to wait or run up
        best = self._archive.records["score"]
        steps_a_point = best.length / best.score if best.score > 0 else 0

        def cost(cell: Cell) -> tuple[float, int]:
            to_go = ways[place_of(cell.features)][0]
            return cell.state.length - steps_a_point * cell.state.score + weight * to_go, cell.id

        able.sort(key=cost)
        start = able[(int(rng.geometric(1 / (1 + made))) - 1) % len(able)]  # the best may be doomed
        route = self._graph.route(place_of(start.features), ways)
        progress = read_features(start.features).get("progress", 0)
        yield start, Plan(route=route, progress=progress, attempt=made + 1, hurries=self.is_late())
