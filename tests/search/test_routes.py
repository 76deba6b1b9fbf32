import json

import numpy as np

import goexplore
from archive.memory import Archive
from archive.trajectories import Segment, State
from goexplore.cells.base import Description
from goexplore.search.merge import merge
from goexplore.search.rollouts import RolloutResult, Visit
from goexplore.search.routes import Routes
from goexplore.settings import ExploreSettings


def at(room, x, progress=0):
    features = json.dumps({"room": room, "x": x, "progress": progress})
    return Description(features.encode(), features, f"room={room}", progress)


def start(archive, cell, length=0):
    state = State(Segment(-len(archive.cells), None, 0, bytes(length)), length, 0)
    archive.offer_record("score", state)
    return archive.add_cell(cell.key, cell.features, archive.region(cell.area, cell.progress), state)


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
    assert plan["route"] == [["room=1/0", [1]], ["room=1/1", [8]], ["room=1/2", [6]], ["room=2/0", []]]


def test_an_exit_is_taken_again_once_its_room_is_entered_much_sooner():
    archive = Archive()
    first = start(archive, at(1, 0))
    roll(archive, first, bytes(250), {200: at(2, 0), 210: at(3, 0)})
    region = archive.regions["room=2", 0]
    for step, is_due in [(190, False), (100, True)]:
        roll(archive, first, bytes(250), {step: at(2, 0)})
        assert bool(Routes(archive).propose(region, np.random.default_rng(0))) == is_due


def test_later_levels_cost_far_less_than_without_reuse(explore):
    def level(out, **settings):
        return goexplore.inspect(explore("Tower", out, "storey", frames="60k", settings=settings))["level"]

    assert level("reusing") >= 1.5 * level("plain", reuse_routes=False)


def test_reuse_depends_on_neither_workers_nor_pauses(explore):
    settings = {"carry_after": 50}
    calm = explore("Tower", "calm", "storey", frames="40k", settings=settings)
    paused = explore("Tower", "paused", "storey", frames="20k", settings=settings, workers=2)
    for frames in ("25k", "30k", "40k"):
        goexplore.resume(paused, frames=frames, workers=0, trust=True)
    assert goexplore.inspect(paused)["fingerprint"] == goexplore.inspect(calm)["fingerprint"]
    assert goexplore.inspect(calm)["level"] > 2
