"""Once the best trajectory has run out of time, more progress needs a better order as well as quicker ways.

A tour is planned on the known transitions, as an orienteering problem, and then followed from the first cell, one leg
in each rollout. A prize is a room in which a transition has raised the progress.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from archive.memory import Region, RolloutPlan, Route, Transition
from goexplore.cells.base import level_of, place_of, read_features
from goexplore.search.guides import mark_of_place
from goexplore.search.heuristics import Planning, Proposal, Proposals
from goexplore.search.heuristics.routes import LATER_PATIENCE, RouteReuse, Ways, place_of_mark, room_of_place
from goexplore.search.merge import Merge
from goexplore.search.rollouts import RolloutVisit, short_rollout

_DEATHS_AT_A_LIMIT = 8
_WELL_BEFORE = 16  # Each of those rollouts must have lived this many steps, as a doomed state is no limit.
_LATE, _LEEWAY = 0.8, 1.1  # These are shares of the limit's steps. A game's clock may stop during a death.

_BEAM = 500  # So many orders are kept for each number of prizes.
_SLOWDOWN = 2  # Real play takes this much longer, as the quickest transition out of a cell begins at its very edge.
_LEG_STEPS, _SPARE_STEPS = 300, 24  # A leg aims at the first, and the next leg plays so many of its last again.
_FAILURES_IN_A_HURRY, _FAILURES_A_STEP_BACK, _MOST_FAILURES = 2, 6, 16
_MOST_PATIENCE = 8000  # steps
_STEPS_A_SETBACK = 4  # It is multiplied by the square of their number.
_PAUSE = 0.25  # The run's frames must grow by this share between two tours.

_DEAD_END_TURNS = (2, 4, 6)  # of every 8
_AT_THE_FAR_END = 0.4  # The chance of starting from a dead end's furthest place, and then from each one before it.


@dataclass
class _TourState:
    horizon: int = 0  # The most steps that any trajectory has lived.
    deaths_at_horizon: int = 0
    step_limit: int = 0  # The last horizon at which many have died.
    # For each stop so far: its cell's key in hex, and the prizes that are still to be won from there.
    stops: list[tuple[str, list[str]]] = field(default_factory=list)
    furthest: int = 0  # The most steps at a stop.
    failures: int = 0  # The legs since that was reached.
    setbacks: dict[str, int] = field(default_factory=dict)  # By SOURCE>TARGET: the legs that have ever failed there.
    next_at: int = 0  # No tour begins before these frames.


class Tours(RouteReuse):
    """Routes in a game with a clock."""

    def _setup(self) -> None:
        super()._setup()
        self._state = self.archive.state_of("tours", _TourState)
        self._dead_ends: list[list[str]] = []  # These are found for each batch, and the prizes for each leg.
        self._prizes = defaultdict[str, list[Transition]](list)

    def observe(self, merge: Merge) -> None:
        super().observe(merge)
        self._learn_limit(merge)
        if "tours" in merge.rollout.plan:
            self._end_leg(merge)

    def propose(self, planning: Planning, others: Proposals) -> Proposals:
        archive = self.archive
        state = self._state
        lead = self._lead()
        # A new level would put the prizes back, and a tour counts each of them once.
        has_a_limit = self.graph.exits and 0 < state.horizon <= _LEEWAY * state.step_limit and not level_of(lead.area)
        self.is_late = bool(has_a_limit) and self._length(lead) >= _LATE * state.step_limit
        self._dead_ends = self._find_dead_ends() if self.is_late else []
        is_under_way = any("tours" in rollout.plan for rollout in archive.planned)
        if self.is_late and not is_under_way and archive.counters.frames >= state.next_at:
            yield self._next_leg()
        yield from super().propose(planning, others)

    def _learn_limit(self, merge: Merge) -> None:
        """A game whose clock has run out may never end its episode. But all ways then die at one length."""
        state = self._state
        result = merge.result
        lived = len(result.actions)
        while lived in result.deaths:
            lived -= 1
        length = merge.rollout.start.length + lived
        if length > state.horizon:
            state.horizon = length
            state.deaths_at_horizon = 0
        if length == state.horizon and _WELL_BEFORE <= lived < len(result.actions):
            state.deaths_at_horizon += 1
        if state.deaths_at_horizon >= _DEATHS_AT_A_LIMIT:
            state.step_limit = state.horizon

    def _next_leg(self) -> Proposal:
        archive = self.archive
        state = self._state
        self._prizes.clear()
        for source, target in archive.transitions:
            if "|+" in target:
                self._prizes[room_of_place(target)].append((source, target))
        if not state.stops:
            state.stops = [(archive.root.key.hex(), self._plan_order(place_of(archive.root.features)))]
            state.furthest = state.failures = 0
        key, order = state.stops[-1]
        start = archive.cells[bytes.fromhex(key)]
        # The tour cannot go on without this leg, so each attempt is more patient than the last.
        patience = min(LATER_PATIENCE * (state.failures + 1) ** 2, _MOST_PATIENCE)
        hurries = state.failures < _FAILURES_IN_A_HURRY
        route = self._route(place_of(start.features), order)
        return start, RolloutPlan(route=route, patience=patience, hurries=hurries, tours=True)

    def _cost(self, source: str, target: str) -> float:
        setbacks = self._state.setbacks.get(f"{source}>{place_of_mark(target)}", 0)
        return len(self.archive.transitions[source, target]) + _STEPS_A_SETBACK * setbacks**2

    def _ways_to(self, prize: str, start: str | None = None) -> Ways:
        return self.graph.ways_to(self._prizes[prize], self._cost, start)

    def _plan_order(self, start: str) -> list[str]:
        ways = {prize: self._ways_to(prize) for prize in sorted(self._prizes)}
        places = {"": start}
        for prize in ways:
            _, target = min(self._prizes[prize], key=lambda way: (self._cost(*way), way))
            places[prize] = place_of_mark(target)
        steps = {
            here: {prize: each[place][0] for prize, each in ways.items() if place in each}
            for here, place in places.items()
        }
        return best_order(steps, self._state.step_limit / _SLOWDOWN)

    def _route(self, place: str, order: list[str]) -> Route:
        """One leg towards these prizes. Each mark has the progress that is won on the way to it."""
        route = Route()
        left = list(order)
        mark = place
        won = steps = 0.0
        while left and steps < _LEG_STEPS:
            prize = left[0]
            ways = self._ways_to(prize, place)
            if place not in ways:
                left.remove(prize)
            while prize in left and steps < _LEG_STEPS:
                target = ways[place][1]
                actions = self.archive.transitions[place, target]
                route.append((mark, list(actions)))
                steps += len(actions)
                if "|+" in target and room_of_place(target) in left:
                    won += float(target.partition("|")[2])
                    left.remove(room_of_place(target))
                place = place_of_mark(target)
                mark = f"{place}|{won:+g}" if won else place
        return [*route, (mark, [])]

    def _end_leg(self, merge: Merge) -> None:
        """The next leg begins some steps before this one's furthest waypoint, which may be doomed."""
        state = self._state
        visits = merge.result.visits_alive()
        marks = [mark for mark, _ in merge.rollout.plan["route"]]
        progress = read_features(merge.origin.features).get("progress", 0)
        numbers = {mark: number for number, mark in enumerate(marks)}
        waypoint = step = 0
        for visit in visits:
            if (number := numbers.get(mark_of_place(visit.cell, progress), 0)) > waypoint:
                waypoint = number
                step = visit.step
        way = [visit for visit in visits if visit.step <= step - _SPARE_STEPS]
        has_stopped = bool(way) and way[-1].step >= _SPARE_STEPS
        if has_stopped:
            self._add_stop(merge, way, progress)
            length = merge.rollout.start.length + way[-1].step
            if length > state.furthest + _SPARE_STEPS:
                state.furthest = length
                state.failures = 0
                return
        # Transitions that each once worked may not join, as on the two sides of a hole. Others are then tried.
        for source, target in pairwise(map(place_of_mark, marks[max(waypoint - 1, 0) : waypoint + 2])):
            name = f"{source}>{target}"
            state.setbacks[name] = state.setbacks.get(name, 0) + 1
        state.failures += 1
        if state.failures >= _MOST_FAILURES:
            state.stops = []
            state.next_at = math.ceil((1 + _PAUSE) * self.archive.counters.frames)
        elif state.failures % _FAILURES_A_STEP_BACK == 0:
            del state.stops[max(len(state.stops) - 1 - has_stopped, 1) :]

    def _add_stop(self, merge: Merge, way: list[RolloutVisit], progress: float) -> None:
        """It is kept as a twin, since its cell's own state may have won other prizes."""
        key = merge.keep_twin(way[-1])
        won = set()
        for visit in way:
            if (visit.cell.progress or 0) > progress:
                progress = visit.cell.progress or 0
                won.add(room_of_place(place_of(visit.cell.features)))
        _, order = self._state.stops[-1]
        self._state.stops.append((key.hex(), [prize for prize in order if prize not in won]))

    def _choose(self, planning: Planning, uncharted: list[Region], others: Proposals) -> Proposal:
        """A search crosses most rooms in one direction only, and a tour needs the others too.

        So some turns start near the far end of a dead end, in any region, as all that is wanted is a transition.
        """
        archive = self.archive
        rng = planning.rng
        if self._dead_ends and planning.turn % 8 in _DEAD_END_TURNS:
            places = self._dead_ends[rng.integers(len(self._dead_ends))]
            place = places[-int(rng.geometric(_AT_THE_FAR_END)) % len(places)]
            regions = archive.regions_of[room_of_place(place)]  # Without levels, a room is an area.
            starts = [cell for each in regions for cell in archive.cells_in[each] if place_of(cell.features) == place]
            starts.sort(key=lambda cell: cell.id)
            if starts:
                return starts[rng.integers(len(starts))], RolloutPlan(steps=short_rollout(self.settings))
        return super()._choose(planning, uncharted, others)

    def _find_dead_ends(self) -> list[list[str]]:
        """For each way into a room from which only the way back is known: the places it leads to, the furthest last."""
        entrances = defaultdict[tuple[str, str], set[str]](set)  # by their room, and the room that leads there
        for back, exits in self.graph.exits.items():
            for place in {place_of_mark(target) for ways in exits.values() for _, target in ways}:
                entrances[room_of_place(place), back].add(place)
        dead_ends = []
        for (room, back), places in sorted(entrances.items()):
            reached = sorted(places)
            inside = []
            for place in reached:  # This is a breadth-first search, up to the first places outside the room.
                if room_of_place(place) == room:
                    inside.append(place)
                    reached += sorted(self.graph.next_places[place].difference(reached))
            if room != back and set(map(room_of_place, reached)) <= {room, back}:
                dead_ends.append(inside)
        return dead_ends


def best_order(steps: Mapping[str, Mapping[str, float]], most_steps: float) -> list[str]:
    """The most prizes within the steps, by beam search. `steps` are from each prize to the others, and from ""."""
    beam: list[tuple[float, tuple[str, ...]]] = [(0, ("",))]
    while True:
        longer: dict[tuple[str, frozenset[str]], tuple[float, tuple[str, ...]]] = {}
        for so_far, order in beam:
            taken = frozenset(order)
            for prize, more in steps[order[-1]].items():
                to_beat, _ = longer.get((prize, taken), (most_steps, ()))
                if prize not in taken and so_far + more <= to_beat:
                    longer[prize, taken] = so_far + more, (*order, prize)
        if not longer:
            return list(beam[0][1][1:])
        beam = heapq.nsmallest(_BEAM, longer.values())
