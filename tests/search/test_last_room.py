import pytest

import goexplore
from archive.trajectories import Segment, State
from goexplore.search.heuristics import last_room
from goexplore.search.rollouts import RolloutVisit
from tests.search.scripted import heuristic, proposals, rooted_archive


def test_each_moment_starts_from_the_highest_score_by_then(monkeypatch):
    monkeypatch.setattr(last_room, "ROLLOUTS", 8)
    archive = rooted_archive()
    room = archive.region("level=1 room=9", 0)
    for length, score in [(100, 0), (110, 5), (120, 1), (130, 5), (140, 9)]:
        state = State(Segment(length, None, 0, b""), length, score)
        archive.add_cell(bytes([length]), None, room, state)
        archive.offer_record("score", state)
    archive.plan(archive.root, False)
    waiting = heuristic(last_room.LastRoom, archive, heuristics="+last_room")

    def starts():
        return [cell.state.length for cell, _ in proposals(waiting)]

    waiting.observe_entry(room, archive.region("level=1 room=8", 1), RolloutVisit(), None)
    assert starts() == []
    waiting.observe_entry(room, archive.region("level=2 room=1", 100), RolloutVisit(), None)
    assert starts() == [100, 110, 110, 110, 110, 130, 130, 140]
    assert starts() == []


@pytest.mark.parametrize(
    ("switch", "prize", "waits"), [("+last_room", 1, True), ("", 1, False), ("+last_room", 0, False)]
)
def test_a_new_level_waits_if_there_are_points(explore, switch, prize, waits):
    run = explore("Tower", "run", "storey", until="level=3", settings={"heuristics": switch, "env.prize": prize})
    [(chosen,)] = goexplore.query(run, "SELECT times_chosen FROM regions WHERE area = 'level=1 room=2'")[1]
    assert (chosen >= last_room.ROLLOUTS) == waits
