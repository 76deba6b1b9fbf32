from types import SimpleNamespace

from robustify.demos.cells import steps_to_go

from goexplore.cells.base import DYING
from robustify.demos.prepared import PreparedDemo, RewardSegment
from robustify.progress import Position

LEGS = [
    RewardSegment(4, 100, 3, {"a": 0, "b": 1, "c": 2}, 1, False),
    RewardSegment(9, 300, 6, {"d": 4, "b": 5}, 1, False),
]


def headway(steps, has_landmarks=True):
    course, position = SimpleNamespace(legs=LEGS, has_landmarks=has_landmarks), Position(0, 0, 0, 100, 0)
    return [position.follow(course, place, points) for place, points in steps]


def test_loops_and_waits_are_no_part_of_the_way():
    assert steps_to_go(["a", "b", "x", "b", "b", None, DYING, "c"]) == [4, 3, 4, 3, 3, 2, 1, 0]


def test_going_back_costs_what_coming_again_earns():
    assert headway([("c", 0), ("a", 0), ("elsewhere", 0), (None, 0), ("c", 0)]) == [2, -2, 0, 0, 2]


def test_a_place_counts_for_the_leg_that_the_episode_is_in():
    assert headway([("b", 0), (None, 100), ("b", 0), (None, 300)]) == [1, 2, 2, 1]


def test_a_reward_that_is_missed_can_be_passed_by():
    assert headway([("c", 0), ("d", 0), (None, 300)]) == [2, 2, 2]


def test_other_points_are_an_extra_unless_points_are_all_there_is():
    assert headway([(None, 50), (None, 50), (None, 300)]) == [0, 0, 0]
    assert headway([(None, 50), (None, 50), (None, 300)], has_landmarks=False) == [0, 3, 3]


def test_points_that_the_course_does_not_win_are_a_lure_until_its_last_leg():
    course = SimpleNamespace(legs=LEGS, has_landmarks=True)
    first_leg, last_leg = Position(0, 0, 0, 100, 0), Position(1, 3, 3, 300, 100)
    assert [first_leg.is_lure(course, points) for points in (100, 2000)] == [False, True]
    assert not last_leg.is_lure(course, 2000)


def test_six_steps_without_progress_are_a_wait():
    course = SimpleNamespace(progress=[0, 1, *[2] * 8, 3, 4], length=11, has_landmarks=True)
    assert PreparedDemo.is_waiting(course).nonzero()[0].tolist() == [0, 8, 9]  # a game also opens with one
