"""Shortening the way to the leading cell, so that the episode's limit is not spent on the search's wanderings.

Exploring waits meanwhile, and the archive stands still. So a resumed run finds its place by making its tries again.
"""

import math
import pickle
from collections import deque
from collections.abc import Sequence

from archive.memory import Archive, Cell
from archive.trajectories import State
from goexplore.errors import after_actions
from goexplore.search.guides import PATIENCE, Follower, Node
from goexplore.search.merge import adopt
from goexplore.search.rollouts import RolloutRequest
from goexplore.search.snapshots import Start
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import Task, Workers

_SHORTEST_PIECE = 400  # steps
_TRIES_AT_ONCE, _TRIES_AN_ADVANCE = 8, 64


def note_progress(archive: Archive, touched: Sequence[Cell], settings: ExploreSettings) -> None:
    """Shortening becomes due when a new tier is reached by a long way, much of which has not been shortened."""
    counters = archive.counters
    if counters.tier is None:  # the tier that a run begins or is migrated with is not new, and may have many cells
        counters.tier = max(math.floor(cell.region.progress) for cell in archive.cells.values())
    if (tier := max(math.floor(cell.region.progress) for cell in touched)) <= counters.tier:
        return
    counters.tier = tier
    if 0 < settings.shorten_after <= max(cell.state.length for cell in touched) and counters.resolution is None:
        lead = _lead(archive).state
        if lead.length >= max(settings.shorten_after, _shortened_length(archive, lead) + _SHORTEST_PIECE):
            counters.shortening = 0


def _lead(archive: Archive) -> Cell:
    return max(archive.cells.values(), key=lambda cell: (cell.region.progress, cell.safe, cell.state.merit))


def _shortened_length(archive: Archive, state: State) -> int:
    short = set(archive.counters.short_segments)
    return next((end for segment, end in state.lineage().items() if segment.id in short), 0)


def _start(archive: Archive, lead: State) -> State:
    """The last cell on the part of the way that is already short, or else reset."""
    ends, limit = lead.lineage(), _shortened_length(archive, lead)
    states = (cell.state for cell in archive.cells.values())
    on_the_way = [state for state in states if state.length <= min(ends.get(state.segment, -1), limit)]
    return max(on_the_way, key=lambda state: state.length, default=State(next(reversed(ends)), 0, 0))


class Shortening:
    def __init__(self, archive: Archive, settings: ExploreSettings, pool: Workers) -> None:
        self._archive, self._settings, self._pool = archive, settings, pool
        self._lead = _lead(archive)
        self._start = _start(archive, self._lead.state)
        self._tasks: deque[tuple[Node, Task]] = deque()
        self._tries, done = 0, archive.counters.shortening or 0
        rest = self._lead.state.actions()[self._start.length :]
        guide, snapshot, frames = pool.result(pool.submit("trace", Start.of(self._start), rest))
        self._follower, self._guide = Follower(guide, snapshot), pickle.dumps(guide)
        if done:
            archive.counters.overhead_frames += frames + self._try(done)
        else:
            archive.counters.frames += frames

    def advance(self) -> bool:
        """Says whether it has ended, with its way in the archive."""
        counters = self._archive.counters
        counters.frames += self._try(_TRIES_AN_ADVANCE)
        counters.shortening = self._tries
        if self._tasks:
            return False
        self._finish()
        counters.shortening = None
        return True

    def _try(self, count: int) -> int:
        """Returns the frames used."""
        follower, frames = self._follower, 0
        for _ in range(count):
            while len(self._tasks) < _TRIES_AT_ONCE and not follower.has_arrived and follower.stalled < PATIENCE:
                node, order = follower.ask()
                number = self._archive.counters.rollouts, self._tries + len(self._tasks)
                self._tasks.append((node, self._pool.submit("try_guide", self._guide, order, number)))
            if not self._tasks:
                break
            node, task = self._tasks.popleft()
            with after_actions(self._start.actions), after_actions(node.actions):
                arrivals, used = self._pool.result(task)
            follower.tell(node, arrivals)
            self._tries, frames = self._tries + 1, frames + used
        return frames

    def _finish(self) -> None:
        """The tier's other cells are few and near. They go, or the search would go on from them, by the long way."""
        archive, lead, actions = self._archive, self._lead, self._follower.best.actions()
        tier = math.floor(lead.region.progress)
        has_gained = self._follower.has_arrived and self._start.length + len(actions) < lead.state.length
        old = [
            cell
            for cell in archive.cells.values()
            if has_gained and (archive.first_of(cell) or cell).region.progress >= tier
        ]
        request = RolloutRequest(0, Start.of(self._start), True, plan={"actions": actions})
        result = self._pool.result(self._pool.submit("explore", request))
        archive.counters.frames += result.frames
        archive.tree.hold(self._start.segment)
        for cell in old:
            archive.drop_cell(cell)
            cell.region.attempts, cell.region.idle, cell.region.left, cell.region.right = {}, 0, None, None
            archive.changes.regions.add(cell.region)
        end = adopt(archive, self._start, result, self._settings)
        archive.tree.release(self._start.segment)
        archive.counters.short_segments += [end.segment.id] + [lead.state.segment.id] * (not has_gained)
