import shutil

import av
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import goexplore
from goexplore import GoExploreError
from goexplore.agents.learners.ppo import PPO

pytestmark = pytest.mark.usefixtures("workers_in_process")

FEW_GAMES = {"games": 8}


def test_training_brings_the_start_home_and_evaluates(trained):
    summary = goexplore.inspect(trained)
    assert summary["steps_left"] == 0
    assert summary["evaluations"][-1]["success"] == summary["success"] > 0.7
    board = EventAccumulator(str(trained / "tensorboard")).Reload()
    starts = [each.value for each in board.Scalars("start_point/001")]
    assert starts[0] > starts[-1] == 0
    assert board.Scalars("evaluation/mean_score")[-1].value == summary["evaluations"][-1]["mean"]


def test_a_learner_that_stands_still_stalls_and_can_be_watched(crossing, command, tmp_path):
    settings = (
        "--set",
        "learning_rate=1e-12",
        "--set",
        "stall_after=1",
        "--set",
        "games=8",
        "--set",
        "move_after=8",
        "--set",
        "warm_up=0",
    )
    errors = command("robustify", crossing, "--out", tmp_path, "--frames", "8k", "--workers", 1, *settings).stderr
    assert goexplore.inspect(tmp_path)["steps_left"] > 10
    assert "Stage 1 has stalled at step" in errors
    assert f"goexplore replay {tmp_path} --stage 1 -o" in errors
    with av.open(str(goexplore.replay(tmp_path, tmp_path / "stall.mp4", stage=1))) as container:
        assert container.streams.video[0].frames > 50
    with pytest.raises(GoExploreError, match="has stages 1 to 1, not 2"):
        goexplore.replay(tmp_path, tmp_path / "none.mp4", stage=2)


@pytest.mark.parametrize(
    "settings", [{"obs": "pixels", "warm_up": 30, "epochs": 1}, {"method": "paper", "steps": 32}], ids=str
)
@pytest.mark.slow
def test_other_ways_of_training_move_the_start_back(settings, crossing, tmp_path):
    run = goexplore.robustify(
        crossing, out=tmp_path, frames="8k", workers=1, settings=FEW_GAMES | settings | {"window": 8, "move_after": 8}
    )
    first, last = goexplore.query(run, "SELECT max(start), min(start) FROM curriculum")[1][0]
    assert last <= first - 4


def test_the_best_policy_outlives_later_training_and_divergence_replaces_nothing(trained, monkeypatch, tmp_path):
    def weights():
        return {path.name: path.read_bytes() for path in run.glob("*.safetensors")}

    run = shutil.copytree(trained, tmp_path / "copy")
    before = weights()
    goexplore.resume(run, frames=goexplore.inspect(run)["frames"] + 1, workers=1)
    later = weights()
    assert later["policy.safetensors"] == before["policy.safetensors"]
    assert later["latest.safetensors"] != before["latest.safetensors"]

    monkeypatch.setattr(PPO, "learn", lambda self, *_: self.network.value.bias.data.fill_(np.nan))
    with pytest.raises(GoExploreError, match="Training diverged"):
        goexplore.resume(run, frames="1M", workers=1)
    assert weights() == later


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("obs", ["ram", "pixels"])
def test_a_job_moves_between_devices(obs, crossing, tmp_path):
    settings = FEW_GAMES | {"obs": obs}
    run = goexplore.robustify(crossing, out=tmp_path, frames="10k", device="cuda", settings=settings)
    goexplore.resume(run, frames="15k", device="cpu")
    goexplore.resume(run, frames="30k", device="cuda")
    assert goexplore.inspect(run)["steps_left"] == 0
    assert goexplore.evaluate(run, episodes=1)["mean"] > 10
