import json
import shutil
from pathlib import Path

import av
import gymnasium
import numpy as np
import pytest
import torch

import goexplore
from goexplore import GoExploreError, demonstrations
from goexplore.agents.learners.ppo import sample
from goexplore.envs.atari import Atari
from goexplore.envs.controls import Controls
from goexplore.envs.spec import EnvSpec
from goexplore.policies import evaluation
from goexplore.policies.env import EvalConfig
from goexplore.policies.evaluation import Evaluator
from goexplore.policies.policy import Policy
from tests.robustify.setups import setup_of

HUNDREDS = 20  # the byte of RAM that has those of Montezuma's score
SHIPPED = Path(__file__).parents[2] / "data/policies/montezuma_revenge"


def test_sampling_follows_the_softmax():
    logits = torch.tensor([0.1, 0.6, 0.3]).log().expand(20_000, 3)
    assert np.bincount(sample(logits, np.random.default_rng(0))) / 20_000 == pytest.approx([0.1, 0.6, 0.3], abs=0.01)


def test_a_loaded_policy_plays_stock_gymnasium(trained):
    policy, env = goexplore.load_policy(trained), gymnasium.make("ALE/Freeway-v5", obs_type="ram")
    (observation, _), state, score = env.reset(seed=1), None, 0
    for _ in range(300):
        action, state = policy.predict(observation, state, deterministic=True)
        observation, reward, *_ = env.step(action)
        score += reward
    assert score >= 1
    with pytest.raises(GoExploreError, match="obs_type='ram'"):
        policy.predict(np.zeros((210, 160, 3)))


def test_predict_sees_what_training_saw_and_forgets_at_an_episodes_start(crossing):
    setup = setup_of(demonstrations.read(crossing), obs="pixels")
    policy, simulator, state = Policy(setup.spec, setup.spec.network()), Atari("freeway"), None
    for step in range(7):
        screens = np.stack([simulator.rgb] * 2)
        actions, state = policy.predict(screens, state, episode_start=[False, step == 6])
        simulator.step(1)
    [expected] = setup.record_demos()[0].observations(np.array([6])).frames
    assert actions.shape == (2,)
    assert (state.frames[0] == expected).all()
    assert (state.frames[1] == expected[-1]).all()
    assert (expected[0] != expected[-1]).any()


def test_an_evaluation_is_what_predict_gives_in_stock_gymnasium():
    policy, env = goexplore.load_policy(SHIPPED), gymnasium.make("ALE/MontezumaRevenge-v5", obs_type="ram")
    policy.set_random_seed(3)
    env.reset(seed=3)
    ale = env.unwrapped.ale
    for _ in range(np.random.default_rng([3, 1]).integers(31)):
        ale.act(0)
    observation, state, score, steps = ale.getRAM(), None, 0, 0
    while score < 400:
        action, state = policy.predict(observation, state)
        observation, reward, *_ = env.step(action)
        score, steps = score + reward, steps + 1
    result = evaluation.Evaluator(policy.to_bytes(), enough=400).evaluate(3)
    assert (result.score, result.steps) == (score, steps)


def test_points_that_are_won_within_a_games_bug_are_kept_apart(monkeypatch):
    """Here the bug is to have any score, so the key's points are fair and the door's are not."""
    monkeypatch.setattr("goexplore.cells.montezuma_revenge.is_in_bug", lambda state: state.ram[HUNDREDS] != 0)
    result = Evaluator(goexplore.load_policy(SHIPPED).to_bytes(), enough=400).evaluate(3)
    assert (result.score, result.bug_points) == (100, 300)


def test_evaluation_depends_on_its_seed_alone_and_only_reads(trained, command):
    before = {path: path.read_bytes() for path in trained.glob("*.*")}
    result = json.loads(command("evaluate", trained, "--episodes", 2, "--workers", 2, "--json").stdout)
    assert result["mean"] == pytest.approx(np.mean(result["scores"]))
    assert goexplore.evaluate(trained, episodes=1, seed=1)["scores"] == result["scores"][1:]
    assert {path: path.read_bytes() for path in trained.glob("*.*")} == before


def test_an_episode_without_reward_is_cut_short_and_can_be_filmed(trained, monkeypatch, tmp_path):
    monkeypatch.setattr(evaluation, "STALL_STEPS", 20)
    result = evaluation.Evaluator((trained / "policy.safetensors").read_bytes(), 20).evaluate(0)
    assert (result.score, result.steps, result.stalled) == (0, 20, True)
    assert result.frames == 80 + np.random.default_rng([0, 1]).integers(31)
    with av.open(str(goexplore.replay(trained, tmp_path / "a.mp4", policy=True))) as container:
        assert container.streams.video[0].frames == 20


def test_a_damaged_policy_is_named(trained, refusal, tmp_path):
    path = shutil.copytree(trained, tmp_path / "copy") / "policy.safetensors"
    path.write_bytes(path.read_bytes()[:1000])
    assert "policy.safetensors is damaged" in refusal("evaluate", path.parent)


@pytest.mark.usefixtures("workers_in_process")
@pytest.mark.slow
def test_the_shipped_policy_opens_and_gets_far_into_level_1(monkeypatch, tmp_path):
    assert goexplore.evaluate(SHIPPED, episodes=2, workers=1)["mean"] > 8152  # RND's published score
    monkeypatch.setattr(evaluation, "STALL_STEPS", 20)
    with av.open(str(goexplore.replay(SHIPPED, tmp_path / "a.mp4", policy=True))) as container:
        assert container.streams.video[0].frames == 20


def test_the_shipped_policy_still_opens_the_first_door():
    evaluator = evaluation.Evaluator((SHIPPED / "policy.safetensors").read_bytes(), enough=400)
    assert evaluator.evaluate(0).score >= 400


@pytest.mark.parametrize(("new_seeds", "seeds"), [(True, [1, 3, 4]), (False, [1, 2, 3])])
def test_new_seeds_pass_over_the_explored_one(new_seeds, seeds):
    eval_config = EvalConfig(
        env_spec=EnvSpec(id="CartPole-v1", seed=2), controls=Controls.of_count(2), new_seeds=new_seeds
    )
    assert evaluation.episode_seeds(1, 3, eval_config) == seeds


def test_episodes_that_are_played_together_end_apart_and_differ(trained):
    evaluator = Evaluator((trained / "policy.safetensors").read_bytes(), stall_steps=300, enough=1)
    results = [each for first in (0, 3) for each in evaluator.evaluate_together(range(first, first + 3))]
    assert [each.score for each in results] == [1] * 6
    assert len({each.steps for each in results}) > 1 and min(each.steps for each in results) >= 43  # a crossing's least


@pytest.mark.parametrize(
    ("name", "least"), [("montezuma_revenge_general", 400), ("montezuma_revenge_pixels", 400), ("pitfall", 1)]
)
def test_a_shipped_pixel_policy_scores_from_stock_screens_alone(name, least):
    folder = SHIPPED.with_name(name)
    assert (folder / "policy.safetensors").stat().st_size < 10_000_000
    policy, best = goexplore.load_policy(folder), 0
    env = gymnasium.make(policy.spec.env)
    for seed in range(8):  # each succeeds in most episodes
        if best >= least:
            break
        policy.set_random_seed(seed)
        (observation, _), state, score = env.reset(seed=seed), None, 0
        for _ in range(1300):
            action, state = policy.predict(observation, state)
            observation, reward, is_over, *_ = env.step(action)
            best = max(best, score := score + reward)
            if best >= least or is_over:
                break
    assert best >= least
