"""Trajectories as a tree of immutable action segments, so that shared prefixes are stored once."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain

from archive.actions import Actions, as_actions


@dataclass(slots=True, eq=False)
class Segment:
    """Actions that go on from step `start` of the parent's trajectory."""

    id: int
    parent: Segment | None
    start: int
    actions: Actions
    holders: int = 0


@dataclass(slots=True, eq=False)
class State:
    """Where the first `length` actions of a segment's trajectory lead, from reset."""

    segment: Segment
    length: int
    score: float
    gain: float = 0.0  # the score without its penalties
    snapshot: bytes = b""  # a cache: the actions can always rebuild it

    def actions(self) -> Actions:
        pieces = []
        segment: Segment | None = self.segment
        end = self.length
        while segment is not None:
            pieces.append(segment.actions[: end - segment.start])
            end, segment = segment.start, segment.parent
        return as_actions(chain(*reversed(pieces)))

    @property
    def merit(self) -> tuple[float, int]:
        """Orders trajectories: the higher score, then the shorter."""
        return self.score, -self.length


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
