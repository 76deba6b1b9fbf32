import pytest

import goexplore
from archive.memory import Archive
from archive.trajectories import Segment, State
from goexplore.search import last_room


def test_each_moment_starts_from_the_highest_score_by_then():
    archive = Archive()
    room = archive.region("level=1 room=9", 0)
    for length, score in [(100, 0), (110, 5), (120, 1), (130, 5), (140, 9)]:
        state = State(Segment(length, None, 0, b""), length, score)
        archive.add_cell(bytes([length]), None, room, state)
        archive.offer_record("score", state)
    last_room.note_entry(archive, archive.region("level=1 room=8", 1), room)
    assert list(last_room.sweep(archive, 8)) == []

    last_room.note_entry(archive, archive.region("level=2 room=1", 100), room)
    assert [cell.state.length for cell in last_room.sweep(archive, 8)] == [100, 110, 110, 110, 110, 130, 130, 140]
    assert list(last_room.sweep(archive, 8)) == []


@pytest.mark.parametrize(("rollouts", "prize", "waits"), [(500, 1, True), (0, 1, False), (500, 0, False)])
def test_a_new_level_waits_if_there_are_points(explore, rollouts, prize, waits):
    run = explore(
        "Tower", "run", "storey", until="level=3", settings={"last_room_rollouts": rollouts, "env.prize": prize}
    )
    [(chosen,)] = goexplore.query(run, "SELECT times_chosen FROM regions WHERE area = 'level=1 room=2'")[1]
    assert (chosen >= 500) == waits
