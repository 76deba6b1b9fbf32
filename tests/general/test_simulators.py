"""Real simulators, and what their snapshots may cost."""

import gc

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium import spaces

import goexplore
from goexplore.envs.determinism import find_returning, with_first_state
from goexplore.envs.gym import GymSimulator
from goexplore.envs.instance import close_all
from goexplore.envs.spec import EnvSpec
from goexplore.search.snapshots import SnapshotBudget

pytestmark = pytest.mark.usefixtures("short_checks")

SMALL = {"batch_size": 4}


@pytest.fixture(autouse=True)
def in_a_new_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # ViZDoom writes its settings to the working folder


def explored(env, **settings):
    run = goexplore.run(env, out="run", frames=200, workers=1, settings=SMALL | settings)
    assert goexplore.verify(run, sample=5, trust=True)["mismatches"] == []
    return goexplore.inspect(run)


def test_point_maze_has_small_snapshots():
    pytest.importorskip("gymnasium_robotics")
    assert explored("PointMaze_Medium-v3")["restoring"] == "family"
    simulator = GymSimulator(with_first_state(EnvSpec.of("PointMaze_Medium-v3").but(restoring="family")))
    assert max(len(simulator.snapshot()) for _ in simulator.wander(20)) < 2000  # a copy of its model has 37 MB


def test_airstriker_shares_its_one_emulator(request):
    pytest.importorskip("stable_retro")
    gc.freeze()  # It collects the garbage whenever it makes a game, which is slow among all of the tests' objects.
    request.addfinalizer(gc.unfreeze)
    game = {"env.game": "Airstriker-Genesis-v0"}
    assert explored("stable_retro:make", **game)["restoring"] == "family"
    settings = game | {"num_envs": 2, "num_steps": 8}
    assert (
        goexplore.inspect(goexplore.train("stable_retro:make", out="alone", frames=16, settings=settings))["frames"]
        == 16
    )


def test_vizdoom_leaves_no_process(tmp_path, monkeypatch):
    pytest.importorskip("vizdoom")
    monkeypatch.setenv("STARTED_BY", str(tmp_path))  # other tests may be playing it meanwhile
    assert explored("VizdoomMyWayHome-v1")["cells"] > 1
    games = [each.info for each in psutil.process_iter(["name", "status", "environ"]) if "vizdoom" in each.info["name"]]
    ours = [each for each in games if (each["environ"] or {}).get("STARTED_BY") == str(tmp_path)]
    assert [each for each in ours if each["status"] != psutil.STATUS_ZOMBIE] == []


def test_the_walker_is_made_anew_for_each_replay():
    pytest.importorskip("Box2D")
    assert explored("BipedalWalker-v3")["best_replays"]
    assert find_returning(EnvSpec.of("BipedalWalker-v3"))[0].remakes


class Survey(gymnasium.Env):
    """A large map that never changes, a noisy camera, and perhaps a large memory that does change."""

    observation_space, action_space = spaces.Box(0, 255, (80, 80, 3), np.uint8), spaces.Discrete(3)

    def __init__(self, memory=0):
        rng = np.random.default_rng(0)
        self.heights, self.names, self.size = rng.random(200_000), list(map(str, rng.random(5000))), memory

    def look(self):
        return np.random.default_rng(self.x).integers(256, size=(80, 80, 3), dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return self.look(), {}

    def step(self, action):
        self.x += int(action)
        self.memory = np.random.default_rng(self.x).bytes(self.size)
        return self.look(), 0, self.x > 99, False, {}


def test_a_snapshot_holds_only_what_has_changed_and_its_observation_can_still_be_had():
    env_spec = with_first_state(EnvSpec.of(Survey).but(restoring="copy"))
    original, other = GymSimulator(env_spec), GymSimulator(env_spec)
    original.step(2)
    other.restore(snapshot := original.snapshot())
    assert len(snapshot) < 2000 < 1_700_000 < len(env_spec.first_state)
    assert np.array_equal(other.observation, original.observation)


def test_past_its_budget_an_archive_drops_snapshots_and_finds_the_same(monkeypatch):
    held, note = [], SnapshotBudget.note

    def noting(self, cell, **options):
        note(self, cell, **options)
        held.append(sum(len(each.state.snapshot) for each in self._sizes))

    def run(out, memory):
        settings = SMALL | {"env.memory": 20_000, "snapshot_memory": memory}
        goexplore.run(Survey, cells=lambda state: {"x": state.env.x}, out=out, frames=200, workers=0, settings=settings)
        return goexplore.inspect(goexplore.resume(out, frames=400, workers=0))

    monkeypatch.setattr(SnapshotBudget, "note", noting)
    tight, most = run("tight", "400k"), max(held)
    roomy = run("roomy", "1G")
    assert most <= 400_000 < max(held)
    assert tight["fingerprint"] == roomy["fingerprint"] and tight["overhead_frames"] > roomy["overhead_frames"]


class Exclusive(gymnasium.Env):
    observation_space, action_space, are_open = spaces.Discrete(99), spaces.Discrete(3), []

    def __init__(self):
        assert not self.are_open
        self.are_open.append(True)

    def close(self):
        self.are_open.clear()

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return 0, {}

    def step(self, action):
        self.x += action
        return self.x, 0, False, False, {}


@pytest.mark.parametrize("way", ["copy", "replay"])
def test_simulators_that_must_share_an_instance_keep_their_own_states(way):
    slow, quick = (GymSimulator(env_spec) for env_spec in [EnvSpec.of(Exclusive).but(restoring=way)] * 2)
    for _ in range(3):
        slow.step(1)
        quick.step(2)
    assert (slow.env.x, quick.env.x, slow.frames) == (3, 6, 3)
    close_all()
    assert not Exclusive.are_open


def test_a_mujoco_snapshot_has_the_orientations_that_tasks_read():
    simulator = GymSimulator(EnvSpec.of("Hopper-v5").but(restoring="family"))
    simulator.step((1.0, 1.0, 1.0))
    snapshot, orientations = simulator.snapshot(), simulator.env.data.xquat.tolist()
    simulator.step((1.0, 1.0, 1.0))
    assert simulator.env.data.xquat.tolist() != orientations
    simulator.restore(snapshot)
    assert simulator.env.data.xquat.tolist() == orientations
