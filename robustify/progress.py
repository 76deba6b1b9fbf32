"""How far along a demonstration an episode has come, as told by its cells and its points."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from goexplore.cells.base import DYING, Cells
from goexplore.envs.simulator import GameState
from goexplore.playback import nearest_visit

Cell = Hashable  # or None where a state has none, or DYING

# Steps of progress. A reward that is out of reach, such as for an enemy that has gone, may be passed by this far.
LONGEST_SKIP = 48
# Further off than this, a state that only looks the same may well be another.
_REACH_OF_AN_OBSERVATION = 6


def identify(cells: Cells | None, state: GameState) -> Cell:
    return cells.identify(state) if cells else None


def steps_to_go(cells: Sequence[Cell], may_alias: bool = False) -> list[int]:
    """From each state of a route to its last, leaving out what lies between two visits to one cell.

    Where different states `may_alias` as one cell, that is no sign of a loop, and only waits are left out.
    """
    known: dict[Cell, int] = {}
    to_go = [0]
    for cell in reversed(cells[:-1]):
        if may_alias and cell not in known:
            known.clear()
        onward = to_go[-1] + 1
        to_go.append(onward if cell in (None, DYING) else known.setdefault(cell, onward))
    return to_go[::-1]


class RewardSegment(NamedTuple):
    """The way from one reward to the next. Progress counts steps from the start, without loops and waits."""

    last: int  # the step
    points: float  # won at its end; infinite if the demonstration is judged by its final score instead
    end: int  # the progress there
    cells: dict[Cell, list[int]]  # the progress at each
    longest_gap: int  # the most steps between two signs of progress
    costs_a_life: bool
    leg: int = 0
    nearly_won: int = 0  # the progress from which its points count
    room: str = ""  # in which they are won


class DemoRoute(NamedTuple):
    segments: list[RewardSegment]
    has_cells: bool
    may_alias: bool = False
    # Each cell's, where cells show only a position. A way back then looks like the way on from a reward, so only
    # leaving the room shows that the reward was passed by.
    rooms: dict[Cell, str] | None = None


@dataclass(slots=True)
class Tracker:
    segment: int
    progress: int
    furthest: int
    owed: float  # the points to the end of the segment
    is_adrift: bool = False  # it was moved by a death, so the next cell that it finds costs nothing

    def is_distraction(self, route: DemoRoute, points: float) -> bool:
        """Points that the demonstration does not win here. They may use up something that it needs later.

        Those that repeat its latest reward, and nearby, are only more of the same, such as the jewels of a treasure.
        """
        is_last = self.segment == len(route.segments) - 1
        latest = route.segments[self.segment - 1]
        is_more = self.segment > 0 and points == latest.points and self.progress - latest.end <= LONGEST_SKIP
        return route.has_cells and points > 0 and not (self._is_due(route, points) or is_last or is_more)

    def follow(self, route: DemoRoute, cell: Cell, points: float) -> int:
        """Take note of a step. Returns the progress to reward, which may be negative, and without cells is 0."""
        segments = route.segments
        has_cells = route.has_cells
        before = self.progress
        if points > 0 and (self._is_due(route, points) or not has_cells):  # Without cells, any points count.
            self.owed -= points
            while self.owed <= 0 and self.progress < segments[-1].end:
                self.progress = segments[self.segment].end
                self.segment = min(self.segment + 1, len(segments) - 1)
                self.owed += segments[self.segment].points
        elif cell is not None and (found := self._find(route, cell)):
            segment, self.progress = found
            if segment != self.segment:  # A skip costs its steps, or it would pay to pass by a reward within reach.
                before += 2 * (self.progress - before)
            self.segment = segment
            self.owed = segments[self.segment].points
            if self.is_adrift:
                before = self.furthest = self.progress
                self.is_adrift = False
        self.furthest = max(self.furthest, self.progress)
        return (self.progress - before) * has_cells

    def _is_due(self, route: DemoRoute, points: float) -> bool:
        """Points of the right size may be another reward's, if they come far from the segment's end."""
        return points == self.owed and self.progress >= route.segments[self.segment].nearly_won

    def _find(self, route: DemoRoute, cell: Cell) -> tuple[int, int] | None:
        """The segment and the progress of an episode that enters this cell, unless it is off the route."""
        for number in range(self.segment, len(route.segments)):
            segment = route.segments[number]
            if (found := nearest_visit(segment.cells.get(cell, ()), self.progress)) is not None:
                move = found - self.progress
                is_near = not route.may_alias or abs(move) <= _REACH_OF_AN_OBSERVATION
                has_left = not route.rooms or route.rooms[cell] != route.segments[self.segment].room
                if is_near and (number == self.segment or (0 < move <= LONGEST_SKIP and has_left)):
                    return number, found
            if segment.end - self.progress > LONGEST_SKIP:
                break
        return None
