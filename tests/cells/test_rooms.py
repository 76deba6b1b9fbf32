import pytest

from archive.memory import Counters
from goexplore.cells import ram

ROOM, POSITION, COLOUR = 9, 1, 2


def byte_found(cuts, others):
    evidence = Counters().room_evidence
    for is_cut, changes in ((True, cuts), (False, others)):
        for changed in changes:
            ram.weigh(evidence, ram.Ends(is_cut, changed))
    return ram.room_byte(evidence)


def test_the_room_byte_changes_with_the_scene_and_only_then():
    cuts = [[POSITION, COLOUR, ROOM]] * 40 + [[POSITION, ROOM]] * 10
    assert byte_found(cuts, [[POSITION]] * 50) == ROOM


@pytest.mark.parametrize(
    ("cuts", "others"),
    [([[ROOM]] * 49, [[]] * 50), ([[ROOM], []] * 25, [[]] * 50), ([[ROOM]] * 50, [[ROOM]] * 2 + [[]] * 48)],
    ids=["too soon", "misses cuts", "changes within a scene"],
)
def test_no_byte_is_taken_on_weak_evidence(cuts, others):
    assert byte_found(cuts, others) is None
