import json
from collections import Counter
from functools import partial
from itertools import repeat

import numpy as np
import pytest

import goexplore
from archive.memory import Archive
from archive.trajectories import Segment, State
from goexplore.cells.base import Description
from goexplore.search.heuristics import Planning
from goexplore.search.heuristics.routes import RouteReuse
from goexplore.search.heuristics.tours import Tours
from goexplore.search.rollouts import RolloutResult, RolloutVisit
from tests.search.conftest import WORLDS
from tests.search.scripted import heuristic, merge, proposals, search_of


def at(room, x, progress=0, level=1):
    area = {"level": level, "room": room} if level else {"room": room}
    features = json.dumps(area | {"x": x, "progress": progress})
    return Description(features.encode(), features, " ".join(f"{name}={area[name]}" for name in area), progress)


def start(archive, cell, length=0):
    state = State(Segment(-len(archive.cells), None, 0, bytes(length)), length, 0)
    archive.offer_record("score", state)
    return archive.add_cell(cell.key, cell.features, archive.region(cell.area, cell.progress), state)


def due(archive):
    """The cells that the attempts start from, until none is due."""
    routes = heuristic(RouteReuse, archive)
    cells = []
    for region in list(archive.cells_in) * 10:
        cells += [cell for cell, _ in routes._attempts_within_quota(region, np.random.default_rng(0))]
    return cells


def instead_of(archive, cell):
    """What is planned when the selector has chosen this cell."""
    planning = Planning(np.random.default_rng(0), turn=2)
    return heuristic(RouteReuse, archive)._choose(planning, [], iter([(cell, {})]))


def roll(archive, origin, actions, stops, deaths=()):
    visits = [RolloutVisit(step, cell=cell) for step, cell in stops.items()]
    merge(search_of(archive, heuristics="+tours"), origin, RolloutResult(bytes(actions), visits, list(deaths)))


def test_a_route_joins_the_quickest_transitions_of_different_rollouts():
    archive = Archive()
    first = start(archive, at(1, 0))
    roll(archive, first, [1, 2, 3, 4, 5, 6], {1: at(1, 1), 5: at(1, 2), 6: at(2, 0)})
    roll(archive, first, [7, 7, 7, 8, 0, 9], {3: at(1, 1), 4: at(1, 2), 6: at(3, 0)}, deaths=[5])
    assert archive.transitions == {
        ("room=1/0", "room=1/1"): b"\1",
        ("room=1/1", "room=1/2"): b"\10",
        ("room=1/2", "room=2/0"): b"\6",
    }
    assert instead_of(archive, first) == (first, {})  # it has taken that exit

    with_a_key = start(archive, at(1, 0, progress=1))
    cell, plan = instead_of(archive, with_a_key)
    assert cell is with_a_key
    assert plan["route"] == [("room=1/0", [1]), ("room=1/1", [8]), ("room=1/2", [6]), ("room=2/0", [])]


def test_an_exit_is_taken_again_once_its_room_is_entered_much_sooner():
    archive = Archive()
    first = start(archive, at(1, 0))
    roll(archive, first, bytes(250), {200: at(2, 0), 210: at(3, 0)})
    entrance = archive.cells[at(2, 0).key]
    for step, is_due in [(190, False), (100, True)]:
        roll(archive, first, bytes(250), {step: at(2, 0)})
        assert ("route" in instead_of(archive, entrance)[1]) == is_due


@pytest.mark.parametrize(
    ("beyond", "cell", "attempts"),
    [
        (at(2, 0, 1.5), at(1, 0, 2), 6),
        (at(2, 0, 1.5), at(1, 0, 2, level=2), 3),
        (at(2, 0, 1.5), at(1, 0, 1.25), 0),
        (at(1, 1, 2.5), at(1, 0, 3), 3),
    ],
    ids=["taken here", "only on another level", "taken with a key to spare", "an item"],
)
def test_the_attempts_at_an_exit_depend_on_how_others_fared(beyond, cell, attempts):
    archive = Archive()
    roll(archive, start(archive, at(1, 0, 1.5)), [1], {1: beyond})
    cell = start(archive, cell)
    assert due(archive).count(cell) == attempts


def test_an_exit_that_has_defeated_another_region_gets_one_attempt():
    archive = Archive()
    roll(archive, start(archive, at(1, 0)), [1], {1: at(2, 0)})
    first = start(archive, at(1, 0, 100, level=2))
    assert due(archive) == [first] * 3
    second = start(archive, at(1, 0, 101, level=2))
    assert due(archive) == [second]


def test_once_the_lead_is_out_of_time_the_quickest_chart_the_rest():
    spot = partial(at, level=None)
    archive = Archive()
    first = start(archive, spot(2, 0))
    roll(archive, first, [1, 1, 1], {1: spot(1, 0), 2: spot(2, 1), 3: spot(3, 0)})
    start(archive, spot(3, 0, 2), length=200)
    lead = start(archive, spot(3, 0, 4), length=950)

    def tours():
        planner = heuristic(Tours, archive, heuristics="+tours")
        next(proposals(planner, repeat((first, {})), np.random.default_rng(0)))
        return planner

    assert tours()._uncharted(4) == [lead.region]
    doomed = start(archive, spot(3, 1, 4), length=995)
    for origin, steps in [(doomed, 6)] * 20 + [(lead, 51)] * 8:
        assert not tours().is_late
        roll(archive, origin, bytes(steps), {}, deaths=[steps])
    assert tours().is_late
    assert [region.name for region in tours()._uncharted(4)] == [("room=1", 0, ""), ("room=3", 0, "")]


def test_a_way_in_is_a_dead_end_until_a_way_on_from_it_is_known():
    spot = partial(at, level=None)
    archive = Archive()
    first = start(archive, spot(1, 9))
    roll(archive, first, bytes(6), {1: spot(2, 0), 2: spot(2, 1), 3: spot(2, 2), 4: spot(2, 3), 5: spot(3, 0)})
    roll(archive, archive.cells[spot(3, 0).key], bytes(2), {1: spot(2, 3), 2: spot(2, 2)})
    roll(archive, archive.cells[spot(2, 0).key], bytes(1), {1: spot(1, 9)})
    tours = heuristic(Tours, archive, heuristics="+tours")
    tours._dead_ends = tours._find_dead_ends()
    assert tours._dead_ends == [["room=1/9"], ["room=2/3", "room=2/2"], ["room=3/0"]]

    planning = Planning(np.random.default_rng(0), turn=2)
    starts = Counter(tours._choose(planning, [], iter(()))[0].key for _ in range(1000))
    assert set(starts) == {each.key for each in (spot(1, 9), spot(2, 3), spot(2, 2), spot(3, 0))}
    assert starts[spot(2, 2).key] > starts[spot(2, 3).key]

    roll(archive, archive.cells[spot(2, 2).key], bytes(2), {1: spot(2, 1), 2: spot(2, 0)})
    assert heuristic(Tours, archive, heuristics="+tours")._find_dead_ends() == [["room=1/9"], ["room=3/0"]]


@pytest.fixture(scope="module")
def climb(tmp_path_factory):
    def explore(frames, workers=0, **settings):
        out = tmp_path_factory.mktemp("tower")
        arguments = {"cells": f"{WORLDS}:storey", "frames": frames, "workers": workers, "settings": settings}
        return goexplore.run(f"{WORLDS}:Tower", out=out, **arguments)

    return explore


@pytest.fixture(scope="module")
def reusing(climb):
    return goexplore.inspect(climb("40k"))


def test_later_levels_cost_far_less_than_without_reuse(climb, reusing):
    assert reusing["level"] >= 1.5 * goexplore.inspect(climb("40k", heuristics="-routes"))["level"]


def test_reuse_depends_on_neither_workers_nor_pauses(climb, reusing):
    paused = climb("20k", workers=1)
    for frames in ("25k", "30k", "40k"):
        goexplore.resume(paused, frames=frames, workers=0, trust=True)
    assert goexplore.inspect(paused)["fingerprint"] == reusing["fingerprint"]
    assert reusing["level"] > 2


def test_an_exit_is_marked_where_progress_is_rounded():
    archive = Archive()
    archive.counters.restoring = "copy"
    first = start(archive, at(1, 0))
    places = [at(room, x)._replace(progress=None) for room, x in [(1, 1), (2, 0)]]
    visits = [RolloutVisit(step, 0.123, 0.123, cell, b"") for step, cell in enumerate(places, start=1)]
    merge(search_of(archive), first, RolloutResult(bytes(30), visits))
    assert any(name.startswith("room=2") for name in archive.region("level=1 room=1", 0.12).attempts)
