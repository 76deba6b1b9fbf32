"""A way across a room, found with one inventory or on one level, is the first thing tried with another.

Routes and tours are planned on a graph of transitions: the quickest known way from each place to each next one. A
transition leads from a place to a mark, which is a place and any change in progress, as in "room=1/3 9|+1". An exit
is one that leads into another room or changes the progress. Its name says which: "room=2|" or "room=1|+1".
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from archive.memory import Archive, Cell, Region, RolloutPlan, Transition
from goexplore.cells.base import Description, place_of, read_features, room_of
from goexplore.search.guides import mark_of_place
from goexplore.search.heuristics import Heuristic, Planning, Proposal, Proposals
from goexplore.search.merge import Merge, rounded
from goexplore.search.rollouts import RolloutVisit
from goexplore.search.selectors.frontier import Frontier

FIRST_PATIENCE, LATER_PATIENCE = 200, 400  # An attempt is given up after so many steps that get no further.

_TAKEN = -1  # It stands in `Region.attempts` in place of a count.
_LONGEST_EXIT = 16  # steps. Only first visits are reported, so a longer one may have crossed a whole room.
_WORTH_CARRYING = 64  # A region that is entered this many steps sooner takes its exits again.
# An exit's quota is the attempts that are made at once. It depends on whether another region of the area has taken it.
_QUOTA_IF_TAKEN, _QUOTA_IF_NOT = 6, 3
# Later ones wait until the region has been chosen 16 (attempts / quota)³ times, or 64 times for each attempt so far.
_SPACING, _WIDEST_SPACING = 16, 64
_MOST_UNDER_WAY = 2  # from one region, apart from first attempts
_TO_GO_WEIGHT = 1.5  # A route takes this much longer than it promises, as the quickest transitions are seldom matched.

Ways = dict[str, tuple[float, str]]  # By place: the steps to go, and the next mark.


def room_of_place(place: str) -> str:
    return place.rpartition("/")[0]


def place_of_mark(mark: str) -> str:
    return mark.partition("|")[0]


def exit_name(source: str, target: str) -> str | None:
    place, _, change = target.partition("|")
    return f"{room_of_place(place)}|{change}" if change or room_of_place(place) != room_of_place(source) else None


class TransitionGraph:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._arrivals = defaultdict[str, set[Transition]](set)  # by place
        self.next_places = defaultdict[str, set[str]](set)
        self.exits: dict[str, dict[str, set[Transition]]] = {}  # by room, and then by name
        for source, target in archive.transitions:
            self._index(source, target)

    def offer(self, source: str, target: str, actions: bytes) -> None:
        archive = self._archive
        known = archive.transitions.get((source, target))
        if known is None:
            self._index(source, target)
        if known is None or len(actions) < len(known):
            archive.transitions[source, target] = archive.changes.transitions[source, target] = actions

    def _index(self, source: str, target: str) -> None:
        place = place_of_mark(target)
        self._archive.places.add(place)
        self._arrivals[place].add((source, target))
        self.next_places[source].add(place)
        if name := exit_name(source, target):
            self.exits.setdefault(room_of_place(source), {}).setdefault(name, set()).add((source, target))

    def ways_out(self, room: str, name: str) -> Ways:
        """To one exit of a room, without taking any other."""
        ends = self.exits[room][name]

        def cost(source: str, target: str) -> float:
            is_usable = (source, target) in ends or not exit_name(source, target)
            return len(self._archive.transitions[source, target]) if is_usable else math.inf

        return self.ways_to(ends, cost)

    def ways_to(self, ends: Iterable[Transition], cost: Callable[[str, str], float], start: str | None = None) -> Ways:
        """Through any of the `ends`, by Dijkstra's algorithm. It stops once it has the way from `start`.

        `cost` gives a transition's steps, which are infinite if it may not be used.
        """
        ways = Ways()
        queue = sorted((cost(source, target), source, target) for source, target in ends)
        while queue and start not in ways:
            steps, place, target = heapq.heappop(queue)
            if place not in ways and steps < math.inf:
                ways[place] = steps, target
                for source, arrival in self._arrivals[place]:
                    if source not in ways:
                        heapq.heappush(queue, (steps + cost(source, arrival), source, arrival))
        return ways


class RouteReuse(Heuristic):
    is_late = False  # Whether time is so short that only a quicker way can bring more progress. Tours decide that.

    def _setup(self) -> None:
        self.graph = TransitionGraph(self.archive)

    def observe(self, merge: Merge) -> None:
        """Learn a rollout's transitions up to its first death. Each exit counts as taken by the region that it left."""
        archive = self.archive
        result = merge.result
        if not isinstance(result.actions, bytes) or not (result.visits and place_of(result.visits[0].cell.features)):
            return
        visits = result.visits_alive()
        if "actions" not in merge.rollout.plan:  # Given actions may start from a state that is no cell.
            visits.insert(0, RolloutVisit(cell=_describe(merge.origin)))
        for before, after in pairwise(visits):
            left = before.cell
            source = place_of(left.features)
            target = mark_of_place(after.cell, left.progress or 0)
            name = exit_name(source, target)
            is_a_move = source and source != target and place_of(after.cell.features)
            if not is_a_move or (name and after.step - before.step > _LONGEST_EXIT):
                continue
            self.graph.offer(source, target, result.actions[before.step : after.step])
            progress = rounded(archive, merge.state_of(before).gain) if left.progress is None else left.progress
            if name and (region := archive.regions.get((left.area, progress, left.key_rooms))):
                self._set_attempts(region, name, _TAKEN)

    def observe_entry(self, came_from: Region, region: Region, visit: RolloutVisit, steps_saved: int | None) -> None:
        """A region that is entered for the first time, or much sooner, is to take all of its exits but the way back."""
        is_sooner = not region.chosen if steps_saved is None else steps_saved > _WORTH_CARRYING
        if is_sooner and place_of(visit.cell.features):
            region.attempts = {}
            region.idle = 0
            self._set_attempts(region, f"{room_of(came_from.area)}|", _TAKEN)

    def propose(self, planning: Planning, others: Proposals) -> Proposals:
        if not self.graph.exits:
            yield from others
        tier = math.floor(self._lead().progress)
        leading = [region for region in self.archive.cells_in if region.progress >= tier]
        for region in sorted(leading, key=lambda each: (-each.progress, -each.id)):
            yield from self._attempts_within_quota(region, planning.rng)
        uncharted = self._uncharted(tier)
        while True:
            yield self._choose(planning, uncharted, others)

    def _attempts_within_quota(self, region: Region, rng: np.random.Generator) -> Proposals:
        """The first attempt at every exit, or else one later attempt, unless another is under way."""
        share, name = self._next_exit(region)
        is_due = share == 0 or (share < 1 and not region.awaited)
        while is_due and self.archive.cells_in[region]:
            if attempt := self._attempt(region, name, rng):
                yield attempt
            share, name = self._next_exit(region)
            is_due = share == 0

    def _choose(self, planning: Planning, uncharted: list[Region], others: Proposals) -> Proposal:
        """Every second turn goes to an uncharted area. The chosen region may then be due for another attempt."""
        selector = self.search.selector
        favoured = selector.choose_among(uncharted) if planning.turn % 2 and isinstance(selector, Frontier) else None
        cell, plan = (favoured, RolloutPlan()) if favoured else next(others)
        region = cell.region
        share, name = self._next_exit(region)
        wait = min(_SPACING * share**3, _WIDEST_SPACING * region.attempts.get(name, 0))
        if share < math.inf and region.chosen >= wait and region.awaited < _MOST_UNDER_WAY:
            return self._attempt(region, name, planning.rng) or (cell, plan)
        return cell, plan

    def _uncharted(self, tier: int) -> list[Region]:
        """Of each area with no known way through: its best region in the top tier or, if that is late, its quickest."""
        found = []
        for area, regions in self.archive.regions_of.items():
            held = list(filter(self.archive.cells_in.get, regions))
            if held and not self._leads_through(room_of(area)):
                best = max(held, key=lambda each: (-self._length(each) if self.is_late else each.progress, -each.id))
                if self.is_late or best.progress >= tier:
                    found.append(best)
        return found

    def _leads_through(self, room: str) -> bool:
        """Whether exits to two other rooms are known. Another floor is not another room."""
        neighbours = {name.partition("|")[0].partition(" ")[0] for name in self.graph.exits.get(room, ())}
        return len(neighbours - {room.partition(" ")[0]}) >= 2

    def _length(self, region: Region) -> int:
        return min(cell.state.length for cell in self.archive.cells_in[region])

    def _lead(self) -> Region:
        held = (region for region, cells in self.archive.cells_in.items() if cells)
        return max(held, key=lambda region: (region.progress, -region.id))

    def _next_exit(self, region: Region) -> tuple[float, str]:
        """The least share of an exit's quota that the region has used, and that exit's name."""
        exits = self.graph.exits.get(room_of(region.area), ())
        return min(((self._share_used(region, name), name) for name in exits), default=(math.inf, ""))

    def _share_used(self, region: Region, name: str) -> float:
        """It is infinite for an exit that needs no attempt."""
        made = region.attempts.get(name, 0)
        if made == _TAKEN:
            return math.inf
        attempts = {each: each.attempts.get(name, 0) for each in self.archive.regions_of[region.area]}
        takers = [each.progress for each in attempts if attempts[each] == _TAKEN]
        quota = _QUOTA_IF_TAKEN if takers else max(_QUOTA_IF_NOT - (sum(attempts.values()) - made), 1)
        if not name.endswith("|"):  # It takes an item, which may well be gone.
            return made / math.ceil(quota / 2)
        # A key that has been spent is of use only for the ways that are shut to those who still hold it.
        is_outdone = any(region.progress < progress < math.floor(region.progress) + 1 for progress in takers)
        return math.inf if is_outdone else made / quota

    def _set_attempts(self, region: Region, name: str, attempts: int) -> None:
        region.attempts[name] = attempts
        self.archive.changes.regions.add(region)

    def _attempt(self, region: Region, name: str, rng: np.random.Generator) -> Proposal | None:
        """None if no cell of the region has a way to the exit."""
        transitions = self.archive.transitions
        made = region.attempts.get(name, 0)
        self._set_attempts(region, name, made + 1)
        ways = self.graph.ways_out(room_of(region.area), name)
        able = [cell for cell in self.archive.cells_in[region] if place_of(cell.features) in ways]
        if not able:
            return None
        # Every second attempt starts from the entrance, which leaves room to wait or to take a run-up.
        weight = 0 if made % 2 else _TO_GO_WEIGHT
        best = self.archive.records["score"]
        steps_a_point = best.length / best.score if best.score > 0 else 0

        def cost(cell: Cell) -> tuple[float, int]:
            to_go = ways[place_of(cell.features)][0]
            return cell.state.length - steps_a_point * cell.state.score + weight * to_go, cell.id

        able.sort(key=cost)
        start = able[(int(rng.geometric(1 / (1 + made))) - 1) % len(able)]  # The best may be doomed.
        route = []
        place = place_of(start.features)
        while place in ways:
            target = ways[place][1]
            route.append((place, list(transitions[place, target])))
            place = target
        patience = LATER_PATIENCE if made else FIRST_PATIENCE
        return start, RolloutPlan(route=[*route, (place, [])], patience=patience, hurries=self.is_late)


def _describe(cell: Cell) -> Description:
    progress = read_features(cell.features).get("progress")
    return Description(cell.key, cell.features, cell.region.area, progress, key_rooms=cell.region.key_rooms)
