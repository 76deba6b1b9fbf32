"""Trajectories as a tree of immutable action segments, so that shared prefixes are stored once."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

Action = int | tuple[float, ...]


Actions = bytes | tuple[Action, ...]  # bytes wherever they fit, as most do

NOT_A_BYTE = b"\xff"  # a column that begins with this holds JSON


def as_actions(actions: Iterable[Action]) -> Actions:
    whole = tuple(actions)
    return bytes(whole) if all(map(_is_byte, whole)) else whole  # type: ignore[arg-type]


def checksum(actions: Actions, before: int) -> int:
    """It goes on from that of the actions before, wherever the two were cut apart."""
    if not isinstance(actions, bytes):
        actions = b"".join(bytes([each]) if _is_byte(each) else repr(each).encode() for each in actions)  # type: ignore[list-item]
    return zlib.crc32(actions, before)


def _is_byte(action: Action) -> bool:
    return isinstance(action, int) and action < NOT_A_BYTE[0]


@dataclass(slots=True, eq=False)
class Segment:
    """Actions that go on from step `start` of the parent's trajectory."""

    id: int
    parent: Segment | None
    start: int
    actions: Actions
    holders: int = 0

    @property
    def parent_id(self) -> int | None:
        return None if self.parent is None else self.parent.id


@dataclass(slots=True, eq=False)
class State:
    """Where the first `length` actions of a segment's trajectory lead, from reset."""

    segment: Segment
    length: int
    score: float
    gain: float = 0.0  # the score without its penalties
    snapshot: bytes = b""  # a cache: the actions can always rebuild it

    @classmethod
    def after(cls, actions: Iterable[Action], score: float = 0.0) -> State:
        """Where these actions lead from reset."""
        whole = as_actions(actions)
        return cls(Segment(0, None, 0, whole), len(whole), score)

    def actions(self) -> Actions:
        pieces = [segment.actions[: end - segment.start] for segment, end in self.lineage().items()]
        return as_actions(chain(*reversed(pieces)))

    def lineage(self) -> dict[Segment, int]:
        """Its segments, from the last to the first, each with the step up to which the trajectory follows it."""
        segment = self.segment
        ends = {segment: self.length}
        while segment.parent is not None:
            ends[segment.parent] = segment.start
            segment = segment.parent
        return ends

    @property
    def merit(self) -> tuple[float, int]:
        """Orders trajectories: the higher score, then the shorter."""
        return self.score, -self.length


def stops_along(states: Iterable[State]) -> dict[Segment, list[tuple[int, State | Segment]]]:
    """For each segment on the ways to these states: the states in it and the segments that leave it, by their step."""
    stops: dict[Segment, list[tuple[int, State | Segment]]] = {}
    for state in states:
        stop: tuple[int, State | Segment] = state.length, state
        segment: Segment | None = state.segment
        while segment is not None and segment not in stops:
            stops[segment] = [stop]
            stop = segment.start, segment
            segment = segment.parent
        if segment is not None:
            stops[segment].append(stop)
    return {segment: sorted(along, key=lambda stop: stop[0]) for segment, along in stops.items()}


class SegmentTree:
    """Counts what holds each segment, and remembers which were added or dropped since the last commit."""

    def __init__(self) -> None:
        self.added: dict[int, Segment] = {}
        self.dropped: list[int] = []

    def hold(self, segment: Segment | None) -> None:
        """A segment joins the tree with its first holder, and then holds its parent."""
        while segment is not None:
            segment.holders += 1
            if segment.holders > 1:
                return
            self.added[segment.id] = segment
            segment = segment.parent

    def release(self, segment: Segment | None) -> None:
        while segment is not None:
            segment.holders -= 1
            if segment.holders:
                return
            if self.added.pop(segment.id, None) is None:
                self.dropped.append(segment.id)
            segment = segment.parent
