"""A search that finds its own cells, weighs its replays, and knows when it has run out of states."""

import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import goexplore

pytestmark = pytest.mark.usefixtures("workers_in_process")


class Lock(gymnasium.Env):
    """Each place has one action that goes on, and the others go back to the start. The last place pays."""

    PLACES = 14
    action_space = spaces.Discrete(3)
    observation_space = spaces.Discrete(PLACES + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        self.place = self.place + 1 if action == self.place**2 % 7 % 3 else 0
        return self.observe(), float(self.place == self.PLACES), self.place == self.PLACES, self.steps == 200, {}

    def observe(self):
        return self.place


class Speck(Lock):
    """The place is one pixel, whose grey is that of the ground."""

    observation_space = spaces.Box(0, 255, (40, 40, 3), np.uint8)

    def observe(self):
        picture = np.full((40, 40, 3), (0, 80, 0), np.uint8)
        picture[7, 2 * self.place] = 157, 0, 0
        return picture


class Snow(Lock):
    """The place is a bright band, in a picture whose fine grain is new at every step."""

    observation_space = spaces.Box(0, 255, (80, 80), np.uint8)

    def step(self, action):
        self.np_random = np.random.default_rng([self.np_random.integers(2**32), action])
        return super().step(action)

    def observe(self):
        grain = self.np_random.integers(2, size=(20, 20)).repeat(4, axis=0).repeat(4, axis=1)
        picture = 24 + 16 * grain
        picture[:, : 5 * self.place] += 192
        return picture.astype(np.uint8)


class Ledger(Lock):
    def __init__(self, dtype="int64", first=0, has_clock=False):
        self.first = first
        self.has_clock = has_clock
        self.observation_space = spaces.Box(-(2**40), 2**40, (2,), dtype)

    def observe(self):
        return np.array([self.first + self.place, self.steps * self.has_clock], self.observation_space.dtype)


class Uncopiable(Lock):
    def __init__(self):
        self.lock = threading.Lock()


def search(env, out, frames="20k", until="score=1", **settings):
    job = goexplore.run(env, out=out, cells="observation", frames=frames, until=until, settings=settings)
    return goexplore.inspect(job)


def test_coarse_cells_refine_themselves_unless_the_user_has_chosen_them(tmp_path, command):
    tuned = search(Speck, tmp_path / "tuned", frames="5k")
    chosen = search(Speck, tmp_path / "chosen", frames="5k", levels=8)
    assert (tuned["best_score"], tuned["detail"]) == (1, 1)
    assert (chosen["best_score"], chosen["detail"], chosen["cells"]) == (0, 0, 1)
    assert not goexplore.verify(tmp_path / "tuned")["mismatches"]
    assert "made 2 times as fine" in command("inspect", tmp_path / "tuned").stdout


def test_fine_cells_coarsen(tmp_path):
    tuned = search(Snow, tmp_path / "tuned", frames=1700, until=None)
    chosen = search(Snow, tmp_path / "chosen", frames=1700, until=None, retune=False)
    assert tuned["detail"] < 0
    assert 10 * tuned["cells"] < chosen["cells"]
    assert not goexplore.verify(tmp_path / "tuned")["mismatches"]


@pytest.mark.parametrize("env", [Speck, Snow])
def test_tuning_does_not_depend_on_where_a_run_was_stopped(env, tmp_path):
    whole = goexplore.run(env, out=tmp_path / "whole", cells="observation", frames=1700)
    frames = goexplore.inspect(whole)["frames"]
    parts = goexplore.run(env, out=tmp_path / "parts", cells="observation", frames=200)
    for limit in (700, 1100, 1700):
        goexplore.resume(parts, frames=limit)
    assert goexplore.inspect(parts)["frames"] == frames
    assert goexplore.inspect(parts)["fingerprint"] == goexplore.inspect(whole)["fingerprint"]
    assert goexplore.inspect(whole)["detail"]


@pytest.mark.parametrize(("dtype", "first"), [("int64", -1000), ("int64", 2**35), ("float64", -5), ("float32", 9000)])
def test_whole_numbers_are_exact_whatever_their_type(dtype, first, tmp_path):
    search(Ledger, tmp_path, **{"env.dtype": dtype, "env.first": first})
    assert goexplore.query(tmp_path, "SELECT obs0 FROM cells ORDER BY obs0")[1] == [(first + at,) for at in range(14)]


def test_a_clock_is_no_part_of_a_cell(tmp_path):
    found = search(Ledger, tmp_path, **{"env.has_clock": True})
    assert (found["best_score"], found["cells"]) == (1, 14)


def test_replayed_frames_are_fewer_where_they_are_weighed_and_are_shown_apart(tmp_path, command):
    def far_walk():
        env = gymnasium.make("MountainCar-v0")
        return Sealed(env)

    weighed, plain = (
        goexplore.inspect(goexplore.run(far_walk, out=tmp_path / name, frames="30k", settings={"heuristics": name}))
        for name in ("+replay_cost", "-replay_cost")
    )
    assert weighed["restoring"] == "replay"
    assert 0 < weighed["replayed_frames"] < 0.95 * plain["replayed_frames"]
    assert f"Replayed      {weighed['replayed_frames']:,} of those" in command("inspect", weighed["directory"]).stdout


class Sealed(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.lock = threading.Lock()


class Flickering(Uncopiable):
    """Four lights show the last actions, so that nearly every step makes a new cell."""

    observation_space = spaces.Box(0, 255, (5,), np.uint8)
    action_space = spaces.Discrete(6)

    def reset(self, **options):
        self.lights = [0] * 4
        return super().reset(**options)

    def step(self, action):
        self.lights = [*self.lights[1:], action]
        return super().step(action if action < 3 else -1)

    def observe(self):
        return np.array([self.place, *self.lights], np.uint8)


def test_rare_atoms_are_followed_up_among_many_cells(tmp_path):
    followed, plain = (
        search(Flickering, tmp_path / name, heuristics=name)["best_score"] for name in ("+rare_atoms", "-rare_atoms")
    )
    assert (followed, plain) == (1, 0)


def test_following_atoms_does_not_depend_on_where_a_run_was_stopped(tmp_path):
    whole = search(Flickering, tmp_path / "whole", frames=3000, until=None)
    search(Flickering, tmp_path / "parts", frames=500, until=None)
    for limit in (1300, 2100, 3000):
        goexplore.resume(tmp_path / "parts", frames=limit)
    assert goexplore.inspect(tmp_path / "parts")["fingerprint"] == whole["fingerprint"]


def test_check_says_why_each_quicker_way_was_rejected():
    found = goexplore.check(Uncopiable)
    assert found["restoring"] == "replay"
    assert list(found["rejected"]) == ["own", "family", "copy"]
    assert "no methods get_state" in found["rejected"]["own"]
    assert "cannot pickle '_thread.lock'" in found["rejected"]["copy"]


class Forgetful(Lock):
    def get_state(self):
        return self.steps

    def set_state(self, state):
        self.steps = state


def test_check_says_that_a_snapshot_is_incomplete():
    found = goexplore.check(Forgetful)
    assert found["restoring"] == "copy"
    assert "lacks some of the state" in found["rejected"]["own"]


def test_a_search_that_has_run_out_of_states_ends_and_says_so(tmp_path, command):
    result = command("run", "FrozenLake-v1", "--set", "env.is_slippery=false", "--frames", "10M", "--out", tmp_path)
    assert "run out of states" in result.stderr
    first = goexplore.inspect(tmp_path)
    assert first["best_score"] == 1
    assert 50_000 <= first["frames"] < 60_000
    assert goexplore.inspect(goexplore.resume(tmp_path, frames="62k"))["frames"] >= 62_000
