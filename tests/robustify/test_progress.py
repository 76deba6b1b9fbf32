from types import SimpleNamespace

from goexplore.cells.base import DYING
from robustify.demo import Course, _segment
from robustify.progress import DemoRoute, RewardSegment, Tracker, steps_to_go

SEGMENTS = [
    RewardSegment(4, 100, 3, {"a": [0], "b": [1], "c": [2]}, 1, False),
    RewardSegment(9, 300, 6, {"d": [4], "b": [5]}, 1, False),
]
ROUTE = DemoRoute(SEGMENTS, has_cells=True)


def progress_after(steps, route=ROUTE):
    tracker = Tracker(0, 0, 0, 100)
    return [(tracker.follow(route, cell, points), tracker.progress) for cell, points in steps]


def rewarded(steps, route=ROUTE):
    return [made for made, _ in progress_after(steps, route)]


def test_loops_and_waits_are_no_part_of_the_way():
    assert steps_to_go(["a", "b", "x", "b", "b", None, DYING, "c"]) == [4, 3, 4, 3, 3, 2, 1, 0]


def test_observations_that_look_alike_are_no_loop():
    assert steps_to_go(["a", "b", "x", "b", "b", "c"], may_alias=True) == [4, 3, 2, 1, 1, 0]


def test_an_observation_counts_for_its_nearest_visit_and_only_within_six_steps():
    route = DemoRoute(
        [RewardSegment(30, float("inf"), 30, {"wall": [1, 3], "x": [2], "far": [10]}, 30, False)], True, True
    )
    assert rewarded([("wall", 0), ("x", 0), ("wall", 0), ("far", 0), ("x", 5)], route) == [1, 1, 1, 0, -1]


def test_going_back_costs_what_coming_again_earns():
    assert rewarded([("c", 0), ("a", 0), ("elsewhere", 0), (None, 0), ("c", 0)]) == [2, -2, 0, 0, 2]


def test_a_cell_counts_for_the_segment_that_the_episode_is_in():
    assert rewarded([("b", 0), (None, 100), ("b", 0), (None, 300)]) == [1, 2, 2, 1]


def test_a_reward_that_is_missed_can_be_passed_by_at_a_cost():
    assert rewarded([("c", 0), ("d", 0), (None, 300)]) == [2, -2, 2]


def test_where_cells_are_only_positions_a_reward_is_passed_by_only_on_leaving_its_room():
    segments = [SEGMENTS[0]._replace(room="hall"), SEGMENTS[1]]
    for room, made in (("hall", 0), ("cellar", -2)):
        assert rewarded([("c", 0), ("d", 0)], DemoRoute(segments, True, rooms={"c": "hall", "d": room})) == [2, made]


def test_other_points_are_an_extra_unless_points_are_all_there_is():
    wins = [(None, 50), (None, 50), (None, 300)]
    assert progress_after(wins) == [(0, 0)] * 3
    assert progress_after(wins, DemoRoute(SEGMENTS, has_cells=False)) == [(0, 0), (0, 3), (0, 6)]


def test_points_of_the_right_size_count_only_near_the_end_of_their_segment():
    route = DemoRoute([SEGMENTS[0]._replace(nearly_won=2), SEGMENTS[1]], has_cells=True)
    assert progress_after([("b", 0), (None, 100), ("c", 0), (None, 100)], route) == [(1, 1), (0, 1), (1, 2), (1, 3)]
    assert Tracker(0, 1, 1, 100).is_distraction(route, 100)


def test_points_that_the_demonstration_does_not_win_are_a_distraction_until_its_last_segment():
    first, last = Tracker(0, 0, 0, 100), Tracker(1, 3, 3, 300)
    assert [first.is_distraction(ROUTE, points) for points in (100, 2000, -5)] == [False, True, False]
    assert not last.is_distraction(ROUTE, 2000)


def test_a_reward_that_comes_again_nearby_is_no_distraction():
    route = DemoRoute([*SEGMENTS, SEGMENTS[1]], has_cells=True)
    near, far = Tracker(1, 3 + 48, 99, 300), Tracker(1, 3 + 49, 99, 300)
    assert [near.is_distraction(route, 100), near.is_distraction(route, 200)] == [False, True]
    assert far.is_distraction(route, 100)
    assert Tracker(0, 0, 0, 100).is_distraction(route, 300)  # nothing comes before the first


def test_six_steps_without_progress_are_a_wait():
    demo = SimpleNamespace(furthest=[0, 1, *[2] * 8, 3, 4], length=11, route=ROUTE)
    assert Course.is_waiting(demo).nonzero()[0].tolist() == [0, 8, 9]  # a game also opens with one


def test_points_of_the_right_size_do_not_count_in_an_earlier_room():
    """Private Eye pays 100 in many streets, which are only a few cells apart."""
    rooms = ["room=1"] * 3 + ["room=2"] * 3 + ["", "room=3", "room=3"]
    moments = [SimpleNamespace(cell=room and step, area=room, lives=1, reward=100) for step, room in enumerate(rooms)]
    assert _segment(moments, range(len(rooms)), last=8, ends_in_a_win=True).nearly_won == 5
