from collections import Counter

import gymnasium
import numpy as np
import pytest

from goexplore.policies.env import PolicyEnv
from tests.playing import agent_for


def env_of(name, stock=False, obs="ram", **changes):
    spec, _, _ = agent_for(name, {"obs": obs})
    return PolicyEnv(spec.eval_config.model_copy(update=changes), spec.preprocessor, stock=stock)


def stuck_frames(env):
    env._held_action = 1
    return env._disturb(0).count(1)


def test_each_frame_repeats_the_last_action_one_time_in_four():
    game, other = env_of("freeway"), env_of("CartPole-v1", obs="vector", noise=0.25)
    delays = Counter(stuck_frames(game) for _ in range(40_000))
    shares = [delays[frames] / 40_000 for frames in range(5)]
    assert shares == pytest.approx([3 / 4, 3 / 16, 3 / 64, 3 / 256, 1 / 256], abs=0.005)
    assert np.mean([stuck_frames(other) for _ in range(4000)]) == pytest.approx(0.25, abs=0.02)


def test_in_stock_gymnasium_only_ale_makes_actions_stick():
    env = env_of("freeway", stock=True)
    assert env.simulator.env.ale.getFloat("repeat_action_probability") == 0.25
    assert not any(stuck_frames(env) for _ in range(100))


def test_continuous_actions_are_shaken():
    env = env_of("Pendulum-v1", obs="vector", noise=0.1)
    assert np.std([env._disturb(np.zeros(1)) for _ in range(2000)]) == pytest.approx(0.2, abs=0.02)  # they span 4


@pytest.mark.parametrize("obs", ["ram", "pixels"])
def test_training_and_evaluation_open_alike_with_0_to_30_frames_of_noops(obs):
    training, stock, seen = env_of("freeway", obs=obs), env_of("freeway", obs=obs, stock=True), set()
    for seed in (0, 1, 11):
        training.play(1)
        training.rng, stock.rng = np.random.default_rng(seed), np.random.default_rng(seed)
        seen |= {training.reset_to(seed), stock.reset_to(seed)}
        assert np.array_equal(training.obs.frames, stock.obs.frames)
    assert len(seen) == 3
    assert {training.reset_to(0) for _ in range(400)} == set(range(31))


@pytest.mark.parametrize("stock", [False, True])
def test_an_opening_is_that_many_single_frames_of_stock_gymnasium(stock):
    env, reference = env_of("freeway", stock, obs="pixels"), gymnasium.make("ALE/Freeway-v5", frameskip=1)
    waits = set()
    for seed in range(4):
        env.rng = np.random.default_rng(seed)
        noops = env.reset_to(seed)
        screen, _ = reference.reset(seed=seed)
        for _ in range(noops):
            screen, *_ = reference.step(0)
        assert env.simulator.ram == bytes(reference.unwrapped.ale.getRAM())
        assert np.array_equal(env.obs.frames[-1], env.preprocessor.frame(screen))
        waits.add(noops % 4)
    assert len(waits) > 1


@pytest.mark.parametrize("game", ["qbert", "tetris", "miniature_golf"])
def test_training_episodes_are_stock_gymnasiums_where_restoring_is_delicate(game):
    env, stock = (env_of(game, stock, noise=0) for stock in (False, True))
    actions = np.random.default_rng(0).integers(env.eval_config.controls.size, size=(2, 100))
    for episode in actions:
        noops = env.reset_to(0)
        stock.simulator.reset(0)
        stock.wait(max(noops, 4 * (env.eval_config.opening or 0)))
        assert [(env.play(each), env.simulator.ram) for each in episode] == [
            (stock.play(each), stock.simulator.ram) for each in episode
        ]
