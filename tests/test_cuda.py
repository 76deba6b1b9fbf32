"""These need a GPU."""

from functools import partial
from pathlib import Path

import pytest
import torch

import goexplore
from goexplore.agents.catalogue import AGENTS

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
    pytest.mark.usefixtures("workers_in_process"),
]

CHAIN = "goexplore/Chain-4-v0"
HEIST, VAULT = (f"{Path(__file__).parents[1]}/examples/{name}.py:make_env" for name in ("heist", "slippery_vault"))


def task_for(agent):
    if AGENTS[agent].learner == "sac":
        return "Pendulum-v1", {}
    is_for_pixels = AGENTS[agent].observations == ("pixels",)
    return ("freeway", {"obs": "pixels", "num_envs": 4}) if is_for_pixels else (CHAIN, {})


@pytest.mark.parametrize("agent", AGENTS)
def test_every_agent_changes_its_weights_on_the_gpu_and_resumes_on_either_device(agent, tmp_path):
    env, settings = task_for(agent)
    goexplore.train(env, out=tmp_path, frames="3k", device="cuda", agent=agent, settings=settings)
    for device in ("cpu", "cuda"):
        before = goexplore.load_policy(tmp_path).to_bytes()
        goexplore.resume(tmp_path, frames=goexplore.inspect(tmp_path)["frames"] + 1000, device=device)
        policy = goexplore.load_policy(tmp_path)
        assert policy.to_bytes() != before
        assert all(weights.isfinite().all() for weights in policy.network.parameters())


@pytest.mark.parametrize("agent", ["rnd", "noisy-dueling"])
def test_an_agent_moves_between_devices(agent, tmp_path):
    goexplore.train(CHAIN, out=tmp_path, frames="2k", device="cuda", settings={"agent": agent})
    goexplore.resume(tmp_path, frames="4k", device="cpu")
    goexplore.resume(tmp_path, frames="40k", until="mean=9", device="cuda")
    assert goexplore.inspect(tmp_path)["mean"] >= 9


@pytest.mark.parametrize(
    "settings", [{"obs": "ram"}, {"memory": True}, *({"obs": "pixels", "encoder": each} for each in ("cnn", "sparse"))]
)
def test_phase_2_moves_between_devices(settings, crossing, tmp_path):
    run = goexplore.robustify(crossing, out=tmp_path, frames="10k", device="cuda", settings=settings | {"num_envs": 8})
    goexplore.resume(run, frames="15k", device="cpu")
    goexplore.resume(run, frames="50k", device="cuda")
    assert goexplore.inspect(run)["steps_left"] == 0
    assert goexplore.evaluate(run, episodes=1)["mean"] > 10


def test_the_archive_of_an_explorer_on_the_gpu_replays(tmp_path):
    run = goexplore.run(CHAIN, out=tmp_path, explorer="rnd", frames="2k", device="cuda")
    assert goexplore.verify(run)["mismatches"] == []


@pytest.mark.parametrize(
    "start",
    [partial(goexplore.solve, HEIST), partial(goexplore.run, VAULT, returning="policy")],
    ids=["solve", "return"],
)
def test_the_other_jobs_move_between_devices(start, tmp_path):
    job = start(out=tmp_path, frames="15k", device="cuda")
    for device in ("cpu", "cuda"):
        before = goexplore.load_policy(job, latest=True).to_bytes()
        goexplore.resume(job, frames=goexplore.inspect(job)["frames"] + 15_000, device=device, trust=True)
        assert goexplore.load_policy(job, latest=True).to_bytes() != before
