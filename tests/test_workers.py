"""Where a user's code runs."""

import math
import os
from functools import partial
from importlib import import_module

import gymnasium
import pytest

import goexplore
from goexplore import GoExploreError, registry
from goexplore.api.scope import using_code
from goexplore.envs.pace import gains_from_workers
from goexplore.envs.spec import EnvSpec
from goexplore.workers.pool import Pool, TaskError
from tests.corridors import CORRIDOR

CHAIN = "goexplore/Chain-4-v0"
WATCHED = """
import os, pathlib, gymnasium, goexplore

class Watched(gymnasium.Wrapper):
    def step(self, action):
        pathlib.Path(__file__).with_name(f"pid{os.getpid()}").touch()
        return super().step(action)

def make():
    return Watched(gymnasium.make("goexplore/Chain-4-v0"))
"""


@pytest.fixture
def watched(tmp_path):
    (tmp_path / "watched.py").write_text(WATCHED)
    return f"{tmp_path / 'watched.py'}:make"


def processes_in(folder):
    return {int(path.name[3:]) for path in folder.glob("pid*")}


def test_without_workers_every_step_is_in_this_process(watched, command, tmp_path):
    run = tmp_path / "run"
    small = "--set", "robustify.warm_up=0", "--set", "robustify.num_envs=2"
    for line in [
        ("run", watched, "--until", "score=1", "--robustify-frames", 200, *small, "--out", run),
        ("resume", run, "--frames", 600, "--trust"),
        ("evaluate", run, "--episodes", 1, "--trust"),
        ("train", watched, "--frames", 1, "--out", tmp_path / "alone"),
        ("compare", "--env", watched, "--method", "go-explore", "--seeds", 1, "--frames", 1, "--out", tmp_path / "all"),
    ]:
        assert command(*line, "--workers", 0).exit_code == 0
    assert processes_in(tmp_path) == {os.getpid()}


def test_no_workers_give_the_same_archive_as_two(tmp_path):
    runs = [goexplore.run("FrozenLake-v1", out=tmp_path / str(n), frames="1k", workers=n) for n in (0, 2)]
    assert len({goexplore.inspect(run)["fingerprint"] for run in runs}) == 1


def test_a_failure_is_raised_by_the_result_of_its_own_task():
    with Pool(partial(import_module, "time"), 2, timeout=60) as pool:
        slow, failing = pool.submit("sleep", 0.3), pool.submit("sleep", "long")
        assert pool.result(slow) is None
        with pytest.raises(TaskError, match="failed 3 times: TypeError"):
            pool.result(failing)
        assert pool.redone == 2


@pytest.mark.parametrize("lag", [0, 1])
def test_an_episode_stays_in_its_worker_from_one_rollout_to_the_next(lag, watched, tmp_path):
    settings = {"num_envs": 8, "num_steps": 5, "policy_lag": lag}
    job = goexplore.train(watched, out=tmp_path / "job", frames=8 * 30, workers=2, settings=settings)
    assert goexplore.inspect(job)["episodes"] == 8 * 2  # of 13 steps
    assert len(processes_in(tmp_path) - {os.getpid()}) == 2


def test_training_goes_on_with_fresh_episodes_when_a_worker_dies(tmp_path):
    flag, parent = tmp_path / "flag", os.getpid()
    flag.touch()

    def die_once(reward):
        if flag.exists() and os.getpid() != parent:
            flag.unlink()
            os._exit(9)
        return reward

    def make():
        import goexplore  # noqa: F401 (it registers the id)

        return gymnasium.wrappers.TransformReward(gymnasium.make(CHAIN), die_once)

    job = goexplore.train(make, out=tmp_path / "job", frames=26, workers=1, settings={"num_envs": 1, "num_steps": 13})
    assert (goexplore.inspect(job)["episodes"], flag.exists()) == (2, False)


def test_the_loaders_refuse_code_unless_it_has_been_trusted(watched):
    for load in (lambda: registry.load_reference(watched), EnvSpec(id=watched).make, EnvSpec(id="json:loads").make):
        with pytest.raises(GoExploreError, match="add --trust"), registry.trusting(False, typed=["other.py:make"]):
            load()
    with registry.trusting(False, typed=[watched]):
        assert EnvSpec(id=watched).make().action_space.n == 2
    with pytest.raises(GoExploreError, match="add --trust"):
        registry.load_reference(watched)


@pytest.mark.parametrize(("delay", "steps", "gains"), [(0, math.inf, False), (0.001, 100, False), (0.001, 10**5, True)])
def test_workers_are_the_default_only_for_enough_slow_steps(delay, steps, gains):
    with using_code(trust=True):
        assert gains_from_workers(EnvSpec.of(CORRIDOR).but(kwargs={"delay": delay}), steps) == gains
