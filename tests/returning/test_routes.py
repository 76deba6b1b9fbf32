import json

import numpy as np
import pytest

from archive.memory import Archive
from goexplore.cells.base import FeatureCells
from goexplore.policies.routes import Follower, Waypoint, encode
from goexplore.training.returning.env import Entry, Trip
from goexplore.training.returning.imitation import LegExamples
from goexplore.training.returning.routes import RouteArchive, add_root

CELLS = FeatureCells(lambda state: None if state.x is None else {"x": state.x})


class At:
    def __init__(self, x, has_terminated=False):
        self.x, self.has_terminated = x, has_terminated


def cell(x):
    return CELLS.describe(CELLS.identify(At(x)), None)


def places(route, walked):
    follower = Follower(CELLS, [Waypoint.of(cell(x)) for x in route])
    return [(follower.look(At(x)), follower.place)[1] for x in walked], follower.has_arrived


def new_routes():
    archive = Archive()
    add_root(archive, cell(0))
    return RouteArchive(archive)


def walk(routes, xs, scores=None, aim=0, has_succeeded=False, deaths=()):
    """Two steps from each cell to the next."""
    scores = scores or [0] * len(xs)
    visits = [Entry(cell(x), 2, scores[at], scores[at], at > 0 and at not in deaths) for at, x in enumerate(xs)]
    routes.merge(Trip(cell(aim).key, visits, has_succeeded=has_succeeded))


def route(routes, x):
    aim = routes.route_to(routes.archive.cells[cell(x).key])
    return [json.loads(each.features)["x"] for each in aim.waypoints]


def test_any_of_the_next_ten_cells_counts_and_a_slip_back_is_followed():
    assert places(range(30), [0, 10, 21, None, 99, 9]) == ([0, 10, 10, 10, 10, 9], False)


def test_a_cell_that_is_passed_twice_is_taken_for_the_nearer_time():
    assert places([0, 1, 2, 1, 0], [0, 1, 2, 1, 0]) == ([0, 1, 2, 3, 4], True)


def test_the_end_of_an_episode_is_another_cell():
    follower = Follower(CELLS, [Waypoint.of(cell(0))])
    alive, ended = follower.look(At(0)), follower.look(At(0, has_terminated=True))
    assert ended.key != alive.key
    assert json.loads(ended.features) == {"x": 0, "finished": 1}


def test_the_same_move_in_two_places_shares_the_rows_of_its_difference():
    def rows(here, goal):
        return set(encode(Waypoint.of(cell(goal)), Waypoint.of(cell(here)))) - {0}

    assert (len(rows(0, 1)), len(rows(0, 1) & rows(7, 8)), len(rows(0, 1) & rows(2, 1))) == (3, 2, 1)


def test_a_loop_is_left_out_unless_it_pays():
    routes = new_routes()
    walk(routes, [0, 1, 5, 1, 2])
    assert (route(routes, 2), routes.archive.cells[cell(2).key].state.length) == ([0, 1, 2], 4)
    walk(routes, [0, 1, 5, 1, 2], scores=[0, 0, 7, 7, 7])
    assert route(routes, 2) == [0, 1, 5, 1, 2]


def test_a_loop_that_pays_through_the_first_cell_leaves_later_episodes_their_start():
    routes = new_routes()
    walk(routes, [0, 1, 0, 2], scores=[0, 3, 3, 3])
    walk(routes, [0, 4])
    assert [route(routes, x) for x in (0, 2, 4)] == [[0], [0, 1, 0, 2], [0, 4]]


def test_no_route_passes_through_a_death_or_begins_at_another_start():
    routes = new_routes()
    walk(routes, [0, 1, 8, 9, 1, 2], deaths=[2])
    walk(routes, [6, 7, 2, 3])
    assert {json.loads(each.features)["x"] for each in routes.archive.cells.values()} == {0, 1, 2, 3}
    assert route(routes, 3) == [0, 1, 2, 3]


def test_the_best_cell_is_the_best_of_those_that_are_really_reached():
    routes = new_routes()
    walk(routes, [0, 1, 2], scores=[0, 5, 9])
    for attempt in range(8):
        routes.judge()
        assert routes.archive.records["score"].score == 0
        walk(routes, [0], aim=1, has_succeeded=attempt % 4 > 0)
        walk(routes, [0], aim=2, has_succeeded=attempt % 4 == 0)
    routes.judge()
    assert (routes.best.chosen, routes.best.reached, routes.best.rate) == (8, 6, pytest.approx(0.75))
    assert routes.archive.records["score"].score == 5


def shares_chosen(routes):
    ends = [len(aim.waypoints) - 1 for aim in routes.choose(20_000, np.random.default_rng(0))]
    return np.bincount(ends) / 20_000


def test_a_cell_is_chosen_less_for_the_steps_spent_in_it_or_aimed_at_it():
    routes = new_routes()
    walk(routes, [0, 1, 0, 1, 2])  # the weights are 1/(1 + 4/2), 1/(1 + 4/2) and 1
    assert shares_chosen(routes) == pytest.approx(np.array([1, 1, 3]) / 5, abs=0.015)
    walk(routes, [], aim=2)  # whose route has 4 steps
    assert shares_chosen(routes) == pytest.approx([1 / 3] * 3, abs=0.015)


def test_a_region_is_chosen_less_for_the_square_of_its_steps(monkeypatch):
    monkeypatch.setattr("goexplore.training.returning.routes._BEST_SHARE", 0)
    routes = new_routes()
    walk(routes, [0, 1, 2, 3], scores=[0, 0, 5, 5])  # the costs are 2 and 2 in one region, and 2 and 1 in the other
    assert shares_chosen(routes) == pytest.approx(np.array([9 / 2, 9 / 2, 16 / 3, 32 / 3]) / 25, abs=0.015)


def test_a_leg_is_imitated_from_its_discovery_or_a_failure_until_the_policy_has_passed_it_eight_times():
    imitation, leg = LegExamples(), (cell(0).key.hex(), cell(1).key.hex())

    def take(is_explored, improved=()):
        visits = [Entry(cell(0), 0, 0, 0, False), Entry(cell(1), 1, 0, 0, True, ["a step"], is_explored)]
        imitation.note(Trip(b"", visits), improved)
        return imitation.passes_left.get(leg)

    assert [take(True), take(False, {cell(1).key}), take(True, {cell(1).key}), take(True)] == [None, None, 8, 8]
    assert [take(False) for _ in range(9)] == [7, 6, 5, 4, 3, 2, 1, None, None]
    imitation.note(Trip(b"", stuck_on=leg), ())
    assert imitation.passes_left == {leg: 8}


def test_only_the_passages_that_survived_are_imitated_and_deaths_add_up():
    imitation, leg = LegExamples(), (cell(0).key.hex(), cell(1).key.hex())
    for step, fatal in [("run", {1}), ("wait", set()), ("run", {1}), ("wait longer", set())]:
        visits = [Entry(cell(0), 0, 0, 0, False), Entry(cell(1), 1, 0, 0, True, [step])]
        imitation.note(Trip(b"", visits, fatal=fatal), ())
    assert imitation.passes_left == {leg: 4 - 1 + 4 - 1}
    assert list(imitation._examples[leg]) == ["wait", "wait longer"]


def test_a_passage_is_not_imitated_if_exploring_died_soon_after_it():
    imitation, leg = LegExamples(), (cell(0).key.hex(), cell(1).key.hex())
    imitation.note(Trip(b"", stuck_on=leg), ())
    for step, survives in [("first", False), ("rash", False), ("careful", True)]:
        visits = [Entry(cell(0), 0, 0, 0, False), Entry(cell(1), 1, 0, 0, True, [step])]
        imitation.note(Trip(b"", [*visits, Entry(cell(2), 1, 0, 0, survives, is_explored=True)]), ())
    assert list(imitation._examples[leg]) == ["first", "careful"]  # one is better than none
