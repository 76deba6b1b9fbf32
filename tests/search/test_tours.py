import gymnasium
import pytest

import goexplore
from archive.reader import open_reader
from goexplore.search.heuristics.tours import Tours, best_order
from tests.search.scripted import heuristic, rooted_archive

pytestmark = pytest.mark.usefixtures("workers_in_process")


def test_the_nearest_prize_is_passed_over_for_two_that_fit():
    places = {"": 0, "a": -2, "b": 5, "c": 7}
    steps = {here: {to: abs(at - there) for to, there in places.items() if to} for here, at in places.items()}
    assert best_order(steps, 8) == ["b", "c"]
    assert best_order(steps, 11) == ["a", "b", "c"]
    assert best_order(steps, 1) == []


def test_a_route_counts_each_prize_once_and_avoids_a_setback():
    archive = rooted_archive()
    archive.transitions = {
        ("room=1/0", "room=1/1|+1"): b"\1",
        ("room=1/1", "room=2/0"): b"\2",
        ("room=1/1", "room=1/2"): b"\3",
        ("room=1/2", "room=2/0"): b"\4",
        ("room=2/0", "room=2/1|+1"): b"\5",
    }
    first = archive.add_cell(b"first", '{"room":1,"x":0}', archive.root.region, archive.root.state)

    def marks(order, setbacks):
        archive.counters.heuristics["tours"] = {"stops": [(first.key.hex(), order)], "setbacks": setbacks}
        _, plan = heuristic(Tours, archive, heuristics="+tours")._next_leg()
        return [mark for mark, _ in plan["route"]]

    assert marks(["room=2", "room=1"], {}) == ["room=1/0", "room=1/1|+1", "room=2/0|+1", "room=2/1|+2"]
    assert marks(["room=2"], {"room=1/1>room=2/0": 1}) == [
        "room=1/0",
        "room=1/1",
        "room=1/2",
        "room=2/0",
        "room=2/1|+1",
    ]


class Ring(gymnasium.Env):
    """Eight rooms of ten places, each with a coin in its middle. The clock allows one round, and a little more."""

    observation_space, action_space = gymnasium.spaces.Discrete(80), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.place, self.steps, self.taken = 0, 0, frozenset()
        return self.place, {}

    def step(self, action):
        self.place, self.steps = (self.place + int(action) - 1) % 80, self.steps + 1
        is_coin = self.place % 10 == 5 and self.place not in self.taken
        self.taken |= {self.place} if is_coin else set()
        return self.place, float(is_coin), False, self.steps >= 170, {}


def cell(state):
    return {"room": state.env.place // 10, "x": state.env.place % 10, "progress": len(state.env.taken)}


def test_a_tour_goes_on_alike_after_a_pause(tmp_path):
    def explore(name, frames, heuristics="+tours"):
        settings = {"rollout_steps": 40, "explorer": "random", "repeat_probability": 0.3, "heuristics": heuristics}
        return goexplore.run(Ring, cells=cell, out=tmp_path / name, frames=frames, settings=settings)

    def fingerprint(run):
        return goexplore.inspect(run)["fingerprint"]

    paused = explore("paused", "12k")
    with open_reader(paused) as reader:
        assert reader.job.counters["heuristics"]["tours"]["stops"]
    calm = explore("calm", "16k")
    assert fingerprint(goexplore.resume(paused, frames="16k")) == fingerprint(calm)
    assert fingerprint(calm) != fingerprint(explore("without", "16k", heuristics=""))
    assert not goexplore.verify(calm)["mismatches"]
