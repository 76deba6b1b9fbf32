import shutil

import av
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import goexplore
from goexplore import GoExploreError
from goexplore.agents.learners.ppo import PPO
from goexplore.api import runner
from goexplore.policies.evaluation import Evaluator

pytestmark = pytest.mark.usefixtures("workers_in_process")

CHAIN = "goexplore/Chain-10-v0"
UP = 1
FEW_ENVS = {"num_envs": 8, "eval_episodes": 4}
QUICK = {"num_envs": 4, "eval_episodes": 2, "move_after": 8, "retry_share": 0, "spare_steps": 8, "policy_lag": 0}
LOSSES = "policy_loss value_loss imitation_loss entropy approx_kl clipfrac explained_variance grad_norm"


def test_training_brings_the_start_home_and_evaluates(trained, seed):
    summary = goexplore.inspect(trained)
    assert summary["steps_left"] == 0
    assert summary["evaluations"][-1]["success"] == summary["success"] > 0.6
    board = EventAccumulator(str(trained / "tensorboard")).Reload()
    starts = [each.value for each in board.Scalars("start_point/001")]
    assert starts[0] > starts[-1] == 0
    assert board.Scalars("evaluation/mean_score")[-1].value == summary["evaluations"][-1]["mean"]


def test_losses_are_in_tensorboard_the_view_and_the_report(trained, tmp_path):
    board = EventAccumulator(str(trained / "tensorboard")).Reload()
    last = goexplore.open_run(trained).progress().iloc[-1]
    for name in (f"losses/{each}" for each in LOSSES.split()):
        assert board.Scalars(name)[-1].value == pytest.approx(last[name])
    assert 0 < last["losses/entropy"] < np.log(3)
    page = goexplore.report(trained, out=tmp_path / "page.html").read_text()
    assert all(title in page for title in ("Policy loss", "Imitation loss", "Clip fraction", "Gradient norm"))


@pytest.mark.parametrize("learns", [True, False], ids=["whole", "without the policy gradient"])
def test_a_game_is_learnt_from_its_rewards_alone(learns, crossing, monkeypatch, tmp_path, seed):
    if not learns:
        monkeypatch.setattr("goexplore.agents.learners.ppo.clipped_loss", lambda log_ratios, *_: 0 * log_ratios.sum())
    settings = QUICK | {"imitation_weight": 0, "warm_up": 0}
    job = goexplore.robustify(crossing, out=tmp_path, frames="14k", seed=seed, settings=settings)
    evaluator = Evaluator((job / "latest.safetensors").read_bytes(), stall_steps=300, enough=1)
    crossings = sum(each.score for each in evaluator.evaluate_together(range(4)))
    assert (crossings > 0) == learns  # random actions never get the chicken across


def test_several_demonstrations_of_a_game_each_have_their_own_start_points(crossing, saved, tmp_path, seed):
    twice, settings = saved("freeway", [UP] * 110, 2), QUICK | {"warm_up": 30}
    job = goexplore.robustify(crossing, twice, out=tmp_path / "job", frames="14k", seed=seed, settings=settings)
    summary = goexplore.inspect(job)
    assert [(each["demonstration"], each["first"]) for each in summary["stages"]] == [(1, 0), (2, 0), (2, 43)]
    assert sum(each["start"] < each["goal"] - 16 for each in summary["stages"]) >= 2
    assert summary["evaluations"][-1]["mean"] > 1  # which the first alone never shows


def test_demonstrations_of_different_worth_all_come_home(saved, tmp_path, seed):
    demos, settings = (saved(CHAIN, [1] * 14, 5), saved(CHAIN, [1] * 19, 10)), {"window": 4, "eval_frames": 5000}
    job = goexplore.robustify(*demos, out=tmp_path / "job", frames="16k", success=7.5, seed=seed, settings=settings)
    summary = goexplore.inspect(job)
    assert [(each["demonstration"], each["start"]) for each in summary["stages"]] == [(1, 0), (2, 0)]
    assert len(summary["evaluations"]) > 1 and summary["success"] > 0.7


def test_the_last_of_the_training_is_evaluated_and_can_give_the_best_policy(saved, tmp_path, seed):
    settings = {"warm_up": 0, "imitation_weight": 0, "eval_frames": 1, "eval_episodes": 64, "window": 19}
    job = goexplore.robustify(
        saved(CHAIN, [1] * 19, 10), out=tmp_path / "job", frames="14k", seed=seed, settings=settings
    )
    summary = goexplore.inspect(job)
    first, last = summary["evaluations"]  # their spacing allows no other
    assert last["frames"] == summary["frames"] and last["mean"] > first["mean"]
    assert (job / "policy.safetensors").read_bytes() == (job / "latest.safetensors").read_bytes()
    assert goexplore.inspect(goexplore.resume(job))["evaluations"] == [first, last]


def test_a_job_starts_from_anothers_policy_and_keeps_its_own_copy(saved, refusal, crossing, tmp_path):
    demo, still = saved(CHAIN, [1] * 19, 10), FEW_ENVS | {"learning_rate": 1e-12}
    first = goexplore.robustify(demo, out=tmp_path / "first", frames=3000, settings=FEW_ENVS)
    taught = goexplore.load_policy(first).network.state_dict()
    assert "Cannot start from a policy for" in refusal("robustify", crossing, "--start-from", first)
    job = goexplore.robustify(demo, out=tmp_path / "job", start_from=first, frames=1, seed=1, settings=still)
    assert goexplore.inspect(job)["steps_left"] == 0
    shutil.rmtree(first)
    weights = goexplore.load_policy(goexplore.resume(job, frames=2000), latest=True).network.state_dict()
    assert all(torch.allclose(weights[name], taught[name], atol=1e-6) for name in taught)
    assert goexplore.inspect(job)["settings"]["warm_up"] == 0


def test_an_evaluation_that_was_cut_short_cannot_meet_a_goal(saved, tmp_path):
    demo, settings = saved(CHAIN, [1] * 19, 10), {"stickiness": 0}
    job = goexplore.robustify(demo, out=tmp_path / "job", frames=2000, success=5, settings=settings)
    before = goexplore.inspect(job)
    assert before["success"] > 0.1
    goexplore.resume(job, frames=before["frames"] + 1, until="success=0.1")
    assert goexplore.inspect(job)["frames"] > before["frames"]


def test_a_planned_phase_2_ends_even_if_it_never_succeeds(monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "_MOST_QUICK_FRAMES", 3000)
    settings = {"robustify.learning_rate": 1e-12, "robustify.warm_up": 0, "robustify.success": 10}
    run = goexplore.run(CHAIN, out=tmp_path, until="score=10", robustify=True, settings=settings)
    summary = goexplore.inspect(run)["robustify"]
    assert summary["limits"] == {"frames": 3000, "success": 0.9}
    assert 3000 <= summary["frames"] <= 3300 and summary["success"] < 0.9


def test_one_file_of_settings_serves_both_phases(saved, tmp_path):
    config = tmp_path / "both.toml"
    config.write_text('agent = "dqn"\nbatch_size = 24\nfind_player = false\nrollout_steps = 7\ncells = "observation"')
    job = goexplore.robustify(saved(CHAIN, [1] * 19, 10), out=tmp_path / "job", frames=1, config=config)
    assert (
        goexplore.inspect(job)["settings"].items() >= {"batch_size": 24, "find_player": False, "cells": "auto"}.items()
    )


def test_a_runs_own_cells_guide_its_phase_2_once_they_are_trusted(command, refusal, tmp_path):
    cells = tmp_path / "cells.py"
    cells.write_text("cell = lambda state: {'x': state.observation.sum() // 5}")
    run = goexplore.run(CHAIN, cells=f"{cells}:cell", out=tmp_path / "run", until="score=1")
    errors = command("robustify", run, "--frames", 1, "--out", tmp_path / "without").stderr
    assert "will not guide training" in errors and "--trust" in errors
    command("robustify", run, "--frames", 1, "--out", tmp_path / "with", "--trust")
    stored = [goexplore.inspect(tmp_path / name)["settings"]["cells"] for name in ("without", "with")]
    assert stored == ["auto", f"{cells}:cell"]
    assert "--trust" in refusal("resume", tmp_path / "with")


def test_a_run_that_has_a_phase_2_can_explore_further(refusal, tmp_path):
    run = goexplore.run(CHAIN, out=tmp_path, until="score=1", robustify_frames=1)
    before = goexplore.inspect(run)
    goexplore.resume(run, phase="explore", frames=before["frames"] + 1)
    middle = goexplore.inspect(run)
    after = goexplore.inspect(goexplore.resume(run, until="score=11", frames=middle["frames"] + 1))
    assert before["frames"] < middle["frames"] < after["frames"]
    assert after["robustify"] == before["robustify"]
    assert "no explore phase" in refusal("resume", run / "robustify", "--phase", "explore")


def test_the_papers_method_trains_with_its_settings_of_ppo(saved, tmp_path):
    job = goexplore.robustify(saved(CHAIN, [1] * 19, 10), out=tmp_path / "job", frames=99, settings={"method": "paper"})
    settings = goexplore.inspect(job)["settings"]
    assert [settings[name] for name in ("n_epochs", "vf_coef")] == [4, 0.25]
    assert goexplore.query(job, "SELECT 1 FROM measures WHERE name = 'losses/imitation_loss'")[1]


def test_a_learner_that_stands_still_stalls_and_can_be_watched(crossing, command, monkeypatch, tmp_path):
    monkeypatch.setattr("robustify.job._STALL_AFTER", 1)
    settings = [
        f"--set={each}"
        for each in ("learning_rate=1e-12", "eval_episodes=1", "num_envs=8", "move_after=8", "warm_up=0")
    ]
    settings.append("--set=move_threshold=1")  # at the usual one, random actions may be enough to move on
    errors = command("robustify", crossing, "--out", tmp_path, "--frames", "8k", *settings).stderr
    assert goexplore.inspect(tmp_path)["steps_left"] >= 10
    assert "Stage 1 has stalled at step" in errors
    assert f"goexplore replay {tmp_path} --stage 1 -o" in errors
    with av.open(str(goexplore.replay(tmp_path, tmp_path / "stall.mp4", stage=1))) as container:
        assert container.streams.video[0].frames > 50
    with pytest.raises(GoExploreError, match="has stages 1 to 1, not 2"):
        goexplore.replay(tmp_path, tmp_path / "none.mp4", stage=2)


@pytest.mark.parametrize(
    "settings", [{"obs": "pixels", "warm_up": 30, "n_epochs": 1}, {"method": "paper", "num_steps": 32}], ids=str
)
@pytest.mark.slow
def test_other_ways_of_training_move_the_start_back(settings, crossing, tmp_path, seed):
    settings = FEW_ENVS | settings | {"window": 8, "move_after": 8}
    run = goexplore.robustify(crossing, out=tmp_path, frames="16k", seed=seed, settings=settings)
    assert goexplore.inspect(run)["steps_left"] < 43 - 8


def test_the_best_policy_outlives_worse_training_and_divergence_replaces_nothing(trained, monkeypatch, tmp_path):
    def weights():
        return {path.name: path.read_bytes() for path in run.glob("*.safetensors")}

    def set_bias(layer, values):
        def learn(learner, *_):
            getattr(learner.network, layer).bias.data[:] = torch.tensor(values)
            return {}

        monkeypatch.setattr(PPO, "learn", learn)

    run = shutil.copytree(trained, tmp_path / "copy")
    before = weights()
    set_bias("logits", [1e4, 0, 0])  # it stands still
    goexplore.resume(run, frames=goexplore.inspect(run)["frames"] + 1)
    later = weights()
    assert later["policy.safetensors"] == before["policy.safetensors"]
    assert later["latest.safetensors"] != before["latest.safetensors"]

    set_bias("value", [np.nan])
    with pytest.raises(GoExploreError, match="Training diverged"):
        goexplore.resume(run, frames="1M")
    assert weights() == later
