"""Starting an archive from trajectories that are known. They are played again, so any cells and settings will do."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from archive.memory import Archive, Plan
from archive.trajectories import Segment, State
from goexplore.cells.catalogue import CellParams
from goexplore.errors import after_actions
from goexplore.search.merge import adopt
from goexplore.search.rollouts import RolloutRequest, RolloutWorker
from goexplore.search.snapshots import Start
from goexplore.settings import ExploreSettings


def seed_archive(
    archive: Archive, states: Iterable[State], worker: RolloutWorker, settings: ExploreSettings
) -> Iterator[tuple[int, int]]:
    """Adds the cells on the ways to these states. Yields the steps played so far and in all, shared ones once."""
    ends, children = dict[Segment, int](), defaultdict[Segment | None, list[Segment]](list)
    for state in states:
        segment: Segment | None = state.segment
        end = state.length
        while segment is not None:
            is_known, ends[segment] = segment in ends, max(end, ends.get(segment, 0))
            if is_known:
                break
            children[segment.parent].append(segment)
            end, segment = segment.start, segment.parent

    first, played = next(iter(archive.cells.values())), 0
    root = first.state
    total = sum(last - each.start for each, last in ends.items())
    waiting = [(segment, State(root.segment, 0, 0), first.features) for segment in children[None]]
    while waiting:
        segment, at, features = waiting.pop()
        for stop in sorted({ends[segment], *(child.start for child in children[segment])}):
            if actions := segment.actions[at.length - segment.start : stop - segment.start]:
                plan = Plan(actions=actions, sees_ends=bool(archive.counters.goals))
                with after_actions(at.actions):
                    result = worker.explore(
                        RolloutRequest(0, Start.of(at), True, CellParams.of(archive.counters), None, plan, features)
                    )
                archive.counters.overhead_frames += result.frames + result.overhead_frames
                # Before the first cell, a game's snapshots may not be exact.
                visits = [visit for visit in result.visits if at.length + visit.step >= root.length]
                at, played = adopt(archive, at, result._replace(visits=visits), settings), played + len(actions)
                features = visits[-1].cell.features if visits else features
                yield played, total
            if math.isnan(at.score):  # its episode has ended
                break
            waiting += [(child, at, features) for child in children[segment] if child.start == stop]
    archive.counters.last_room = []  # the next level has not waited
