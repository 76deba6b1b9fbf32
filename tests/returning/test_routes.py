import json

import numpy as np
import pytest

from archive.memory import Archive
from goexplore.cells.base import FeatureCells
from goexplore.policies.routes import Follower, Waypoint, encode
from goexplore.training.returning.env import Episode, Visit
from goexplore.training.returning.routes import Routes, add_root
from goexplore.training.returning.settings import ReturnSettings

CELLS = FeatureCells(lambda state: None if state.x is None else {"x": state.x})


class At:
    def __init__(self, x, has_terminated=False):
        self.x, self.has_terminated = x, has_terminated


def cell(x):
    return CELLS.describe(CELLS.identify(At(x)), None)


def places(route, walked):
    follower = Follower(CELLS, [Waypoint.of(cell(x)) for x in route])
    return [(follower.look(At(x)), follower.place)[1] for x in walked], follower.has_arrived


def new_routes(**settings):
    archive = Archive()
    add_root(archive, cell(0))
    return Routes(archive, ReturnSettings(**settings))


def walk(routes, xs, scores=None, aim=0, arrivals=0, deaths=()):
    """Two steps from each cell to the next."""
    scores = scores or [0] * len(xs)
    visits = [Visit(cell(x), 2, scores[at], scores[at], at > 0 and at not in deaths, None) for at, x in enumerate(xs)]
    list(routes.merge(Episode(cell(aim).key, visits, arrivals)))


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
        walk(routes, [0], aim=1, arrivals=attempt % 4 > 0)
        walk(routes, [0], aim=2, arrivals=attempt % 4 == 0)
    routes.judge()
    assert (routes.best.chosen, routes.best.reached, routes.best.rate) == (8, 6, pytest.approx(0.75))
    assert routes.archive.records["score"].score == 5


def test_a_cell_is_chosen_less_for_the_steps_spent_in_it():
    routes = new_routes()
    walk(routes, [0, 1, 0, 1, 2])  # the weights are 1/(1 + 4/2 + 1), 1/(1 + 4/2) and 1
    ends = [len(aim.waypoints) - 1 for aim in routes.choose(10_000, np.random.default_rng(0))]
    assert np.bincount(ends) / 10_000 == pytest.approx(np.array([3, 4, 12]) / 19, abs=0.015)
