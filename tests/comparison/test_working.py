"""One job, taken to its end in this process."""

from types import SimpleNamespace

import pytest

import goexplore
from goexplore.comparison.definition import define
from goexplore.comparison.plan import plan
from goexplore.comparison.worker import Runner

pytestmark = pytest.mark.usefixtures("workers_in_process")

CHAIN = "goexplore/Chain-3-v0"


@pytest.fixture
def job_of(tmp_path):

    def make(env, method, **given):
        [job] = plan(define(None, {"environments": env, "methods": method, "seeds": 1} | given, {}), tmp_path)
        return job

    return make


@pytest.mark.parametrize(
    ("env", "steps", "score"), [("MountainCar-v0", 200, None), ("MountainCar-v0", 5, -5), ("FrozenLake8x8-v1", 200, 0)]
)
def test_the_starts_zero_is_no_score_where_steps_only_cost(job_of, env, steps, score):
    method = {"use": "go-explore", "batch_size": 1, "rollout_steps": 6, "env.max_episode_steps": steps}
    outcome = Runner(None).do(job_of(env, [method], frames=10))
    assert outcome["trajectory_score"] == score
    assert {value for _, value in outcome["curves"]["trajectory"]} == {score} - {None}


def test_a_job_that_was_given_a_larger_budget_is_not_counted(job_of):
    job = job_of(CHAIN, "go-explore batch_size=1", frames=10, time="1h", goal=99.5)
    outcome = Runner(None).do(job)
    assert Runner(None).do(job)["frames"] == outcome["frames"]
    goexplore.resume(job.folder, frames=100, workers=1)
    assert "other limits" in Runner(None).do(job)["error"]


def test_code_that_was_edited_after_planning_is_not_run(job_of, tmp_path):
    code = tmp_path / "cells.py"
    code.write_text("cell = lambda state: {'x': 1}")
    job = job_of(CHAIN, f"go-explore cells={code}:cell", frames=10)
    code.write_text("cell = lambda state: {'x': 2}")
    assert "was edited" in Runner(None).do(job)["error"]
    assert not job.folder.exists()


def test_both_phases_resume_and_the_policy_is_not_tested_on_the_explored_seed(job_of, monkeypatch):
    from goexplore.policies.evaluation import Evaluator

    method = "go-explore batch_size=1 reset_seed=1 robustify_frames=100 robustify.num_envs=2 robustify.warm_up=0"
    job = job_of(CHAIN, method, frames=100, evaluation_episodes=3)
    assert "error" not in Runner("cpu").do(job)
    monkeypatch.setattr(Evaluator, "evaluate", lambda self, seed: SimpleNamespace(score=seed))
    assert Runner("cpu").do(job)["policy_scores"] == [0, 2, 3]
