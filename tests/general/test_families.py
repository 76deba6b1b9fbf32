"""The field's benchmarks, by their ids or by the files in examples/. Each is skipped without its package."""

from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import goexplore
from goexplore.api.scope import using_code
from goexplore.envs.spec import EnvSpec

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = [pytest.mark.usefixtures("workers_in_process"), pytest.mark.filterwarnings("ignore")]


def needs(package):
    return pytest.mark.skipif(not find_spec(package), reason=f"{package} is not installed")


def kinds_seen(job):
    spaces = goexplore.load_policy(job).spec.spaces
    return [each.kind for each in spaces.sections], bool(spaces.memory)


def solve_briefly(env, out):
    settings = {"num_envs": 2, "eval_episodes": 1}
    return goexplore.solve(env, out=out, frames="7500", settings=settings)


@needs("minigrid")
def test_minigrid_from_pixels(tmp_path):
    settings = {"env.id": "MiniGrid-DoorKey-5x5-v0"}
    job = goexplore.run(f"{EXAMPLES}/minigrid_pixels.py:make", out=tmp_path, frames="3k", settings=settings)
    assert goexplore.inspect(job)["best_score"] > 0.9


@needs("minigrid")
def test_babyai(tmp_path):
    assert kinds_seen(solve_briefly("BabyAI-GoToLocal-v0", tmp_path)) == (["words", "grid", "symbols"], True)


@needs("gymnasium_robotics")
def test_fetch(tmp_path):
    if tuple(map(int, version("mujoco").split(".")[:2])) >= (3, 12):
        pytest.skip("gymnasium-robotics cannot make Fetch with this MuJoCo")
    job = solve_briefly("FetchPush-v4", tmp_path)
    assert goexplore.inspect(job)["settings"]["agent"] == "sac"
    assert goexplore.load_policy(job).spec.eval_config.env_spec.restoring == "family"


@needs("gymnasium_robotics")
def test_a_mujoco_that_is_too_new_for_fetch_is_named(monkeypatch):
    def fail(*arguments):
        raise AssertionError

    monkeypatch.setattr("gymnasium_robotics.utils.mujoco_utils.set_joint_qpos", fail)
    assert "mujoco<3.12" in goexplore.check("FetchPush-v4")["problem"]


@needs("minihack")
def test_minihack(tmp_path):
    job = solve_briefly(f"{EXAMPLES}/minihack_rooms.py:make", tmp_path)
    assert kinds_seen(job)[0] == ["words", "words", "grid", "numbers"]
    assert 0 < goexplore.inspect(job)["replayed_frames"] < goexplore.inspect(job)["search_frames"]


@needs("gym_sokoban")
def test_sokoban(tmp_path):
    job = goexplore.run(f"{EXAMPLES}/sokoban.py:Sokoban", out=tmp_path, frames="30k", until="score=5")
    assert goexplore.inspect(job)["best_score"] > 5


@needs("procgen")
def test_procgen(tmp_path):
    job = goexplore.run(f"{EXAMPLES}/procgen_games.py:Procgen", out=tmp_path, frames="10k", until="score=10")
    found = goexplore.inspect(job)
    assert (found["best_score"], found["restoring"]) == (10, "own")


@needs("crafter")
def test_crafter_repeats_itself_even_while_it_is_filmed():
    def play(is_filmed):
        with using_code(True):
            env = EnvSpec.of(f"{EXAMPLES}/crafter_world.py:Crafter").make()
        pictures = [env.reset(seed=3)[0]]
        for action in np.random.default_rng(0).integers(17, size=200):
            pictures.append(env.step(action)[0])
            if is_filmed:
                env.render()
        return pictures

    assert np.array_equal(play(False), play(True))
