import pytest

from goexplore.cells import ram

ROOM, POSITION, COLOUR, CLOCK, NOISE = 9, 1, 2, 3, 4


def byte_found(rollouts, present=None, chosen_at_cuts=0):
    """Each rollout is whether its scene changes, and the values that some bytes have at each of its four steps."""
    evidence = ram.no_evidence()
    for is_cut, values in rollouts:
        rams = [bytes(values.get(byte, [0] * 4)[step] for byte in range(128)) for step in range(4)]
        ram.weigh(evidence, is_cut, rams)
    return ram.room_byte(evidence, present, chosen_at_cuts)


def entering(room):
    """Every other room has the same colour."""
    return {ROOM: [0, 0, room, room], COLOUR: [0, 0, 1 + room % 2, 1 + room % 2]}


def test_the_room_byte_is_the_steady_one_that_tells_most_scenes_apart():
    cuts = [(True, entering(1 + n % 5) | {NOISE: [0, 1, 2, 3 + n], POSITION: [0, 0, 0, 1 + n]}) for n in range(50)]
    assert byte_found(cuts + [(False, {POSITION: [0, 0, 0, 1]})] * 50) == ROOM


def test_it_may_change_between_rooms_that_look_alike():
    cuts = [(True, entering(1 + n % 5)) for n in range(50)]
    assert byte_found(cuts + [(False, {ROOM: [1, 1, 3, 3]})] * 12 + [(False, {})] * 38) == ROOM


CHANGED = {CLOCK: [0, 0, 0, 1]}


@pytest.mark.parametrize(
    "rollouts",
    [
        [(True, CHANGED)] * 49 + [(False, {})] * 50,
        [(True, CHANGED), (True, {}), (False, {})] * 50,
        [(True, CHANGED), (False, CHANGED), (False, {})] * 50,
    ],
    ids=["too soon", "misses cuts", "changes within a scene"],
)
def test_no_byte_is_taken_on_weak_evidence(rollouts):
    assert byte_found(rollouts) is None


@pytest.mark.parametrize(("rooms", "chosen"), [(2, COLOUR), (3, ROOM)])
def test_a_choice_stands_until_another_byte_tells_more_rooms_apart(rooms, chosen):
    rollouts = [(True, entering(1 + n % rooms)) for n in range(50)] + [(False, {})] * 50
    assert byte_found(rollouts, present=COLOUR) == chosen
    assert byte_found(rollouts, present=ROOM) == ROOM


def test_a_recent_choice_stands_only_while_it_fits():
    rollouts = [(True, entering(1 + n % 5)) for n in range(50)] + [(False, {})] * 50
    assert byte_found(rollouts, present=COLOUR, chosen_at_cuts=26) == COLOUR
    assert byte_found(rollouts, present=COLOUR, chosen_at_cuts=25) == ROOM
    assert byte_found(rollouts, present=NOISE, chosen_at_cuts=26) == ROOM
