import json
from collections import Counter

import numpy as np
import pytest

import goexplore
from archive.memory import Archive
from archive.trajectories import Segment, State
from goexplore.cells.base import Description
from goexplore.search.merge import merge
from goexplore.search.rollouts import RolloutResult, Visit
from goexplore.search.routes import Routes
from goexplore.search.transitions import Graph
from goexplore.settings import ExploreSettings


def at(room, x, progress=0, level=1):
    features = json.dumps({"level": level, "room": room, "x": x, "progress": progress})
    return Description(features.encode(), features, f"level={level} room={room}", progress)


def start(archive, cell, length=0):
    state = State(Segment(-len(archive.cells), None, 0, bytes(length)), length, 0)
    archive.offer_record("score", state)
    return archive.add_cell(cell.key, cell.features, archive.region(cell.area, cell.progress), state)


def due(archive):
    """The cells that the attempts start from, until none is due."""
    routes, cells = Routes(archive), []
    while batch := [cell for cell, _ in routes.due(np.random.default_rng(0))]:
        cells += batch
    return cells


def roll(archive, origin, actions, stops, deaths=()):
    visits = [Visit(step, 0, 0, cell, b"") for step, cell in stops.items()]
    result = RolloutResult(bytes(actions), visits, list(deaths), (0, 0), None, [], 0)
    merge(archive, archive.plan(origin, True), result, ExploreSettings())
    archive.finish_rollout()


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
    assert Routes(archive).propose(first.region, np.random.default_rng(0)) is None  # it has taken that exit

    with_a_key = start(archive, at(1, 0, progress=1))
    cell, plan = Routes(archive).propose(with_a_key.region, np.random.default_rng(0))
    assert cell is with_a_key
    assert plan["route"] == [("room=1/0", [1]), ("room=1/1", [8]), ("room=1/2", [6]), ("room=2/0", [])]


def test_an_exit_is_taken_again_once_its_room_is_entered_much_sooner():
    archive = Archive()
    first = start(archive, at(1, 0))
    roll(archive, first, bytes(250), {200: at(2, 0), 210: at(3, 0)})
    region = archive.region("level=1 room=2", 0)
    for step, is_due in [(190, False), (100, True)]:
        roll(archive, first, bytes(250), {step: at(2, 0)})
        assert bool(Routes(archive).propose(region, np.random.default_rng(0))) == is_due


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
    archive = Archive()
    first = start(archive, at(2, 0))
    roll(archive, first, [1, 1, 1], {1: at(1, 0), 2: at(2, 1), 3: at(3, 0)})
    start(archive, at(3, 0, 2), length=200)
    lead = start(archive, at(3, 0, 4), length=950)
    assert Routes(archive).uncharted() == [lead.region]

    doomed = start(archive, at(3, 1, 4), length=995)
    for origin, steps in [(doomed, 6)] * 20 + [(lead, 51)] * 8:
        assert not Routes(archive).is_late()
        roll(archive, origin, bytes(steps), {}, deaths=[steps])
    routes = Routes(archive)
    assert routes.is_late()
    assert [region.name for region in routes.uncharted()] == [("level=1 room=3", 0, ""), ("level=1 room=1", 0, "")]


def test_a_way_in_is_a_dead_end_until_a_way_on_from_it_is_known():
    archive = Archive()
    first = start(archive, at(1, 9))
    roll(archive, first, bytes(6), {1: at(2, 0), 2: at(2, 1), 3: at(2, 2), 4: at(2, 3), 5: at(3, 0)})
    beyond = archive.cells[at(3, 0).key]
    roll(archive, beyond, bytes(2), {1: at(2, 3), 2: at(2, 2)})
    roll(archive, archive.cells[at(2, 0).key], bytes(1), {1: at(1, 9)})
    graph = Graph(archive)
    graph.update()
    assert graph.dead_ends() == [["room=1/9"], ["room=2/3", "room=2/2"], ["room=3/0"]]

    routes, rng = Routes(archive), np.random.default_rng(0)
    starts = Counter(routes.at_a_dead_end(rng)[0].key for _ in range(3000))
    assert set(starts) == {each.key for each in (at(1, 9), at(2, 3), at(2, 2), at(3, 0))}
    assert starts[at(2, 2).key] > starts[at(2, 3).key]

    roll(archive, archive.cells[at(2, 2).key], bytes(2), {1: at(2, 1), 2: at(2, 0)})
    graph.update()
    assert graph.dead_ends() == [["room=1/9"], ["room=3/0"]]


def test_later_levels_cost_far_less_than_without_reuse(explore):
    def level(out, **settings):
        return goexplore.inspect(explore("Tower", out, "storey", frames="60k", settings=settings))["level"]

    assert level("reusing") >= 1.5 * level("plain", reuse_routes=False)


def test_reuse_depends_on_neither_workers_nor_pauses(explore):
    calm = explore("Tower", "calm", "storey", frames="40k")
    paused = explore("Tower", "paused", "storey", frames="20k", workers=2)
    for frames in ("25k", "30k", "40k"):
        goexplore.resume(paused, frames=frames, workers=0, trust=True)
    assert goexplore.inspect(paused)["fingerprint"] == goexplore.inspect(calm)["fingerprint"]
    assert goexplore.inspect(calm)["level"] > 2


def test_an_exit_is_marked_where_progress_is_rounded():
    archive = Archive()
    archive.counters.restoring = "copy"
    first = start(archive, at(1, 0))
    places = [at(room, x)._replace(progress=None) for room, x in [(1, 1), (2, 0)]]
    visits = [Visit(step, 0.123, 0.123, cell, b"") for step, cell in enumerate(places, start=1)]
    result = RolloutResult(bytes(30), visits, [], (0, 0), None, [], 0)
    merge(archive, archive.plan(first, True), result, ExploreSettings())
    assert any(name.startswith("room=2") for name in archive.region("level=1 room=1", 0.12).attempts)
