"""The graph on which routes and tours are planned: the quickest known way from each place to each next one.

A transition leads from a place to a mark, which is a place and any change in progress, as in "room=1/3 9|+1". An exit
is one that leads into another room or changes the progress. Its name says which: "room=2|" or "room=1|+1".
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from archive.memory import Archive, Transition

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
