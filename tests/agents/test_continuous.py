"""Continuous actions, on a task of one step: the best action is the observation."""

import math

import gymnasium
import numpy as np
import pytest
import torch

import goexplore
from goexplore.agents.agent import make_network
from goexplore.agents.networks import ExplorationNoise
from goexplore.agents.settings import Design
from goexplore.agents.spaces import Observation, Spaces
from goexplore.policies.policy import Policy
from tests.playing import agent_for


class Aiming(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, is_control=False):
        self._is_control = is_control

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self._shown, self._other = self.np_random.uniform(-0.8, 0.8, (2, 2)).astype(np.float32)
        return self._shown, {}

    def step(self, action):
        return (
            self._shown,
            -np.square(action - (self._other if self._is_control else self._shown)).sum(),
            True,
            False,
            {},
        )


def spec_for(**others):
    return agent_for(Aiming, {})[0].model_copy(update=others)


@pytest.mark.parametrize("name", ["ppo", "icm", "sac"])
@pytest.mark.parametrize("is_control", [False, True], ids=["rewarded", "control"])
def test_it_learns_to_aim_unless_the_reward_ignores_the_target(name, is_control, tmp_path, seed):
    own = {"batch_size": 64, "replay_ratio": 8, "learning_rate": 0.01} if name == "sac" else {"num_minibatches": 2}
    settings = own | {"agent": name, "num_envs": 16, "num_steps": 8, "env.is_control": is_control}
    policy = goexplore.load_policy(goexplore.train(Aiming, out=tmp_path, frames=1536, seed=seed, settings=settings))
    targets = np.random.default_rng(0).uniform(-0.8, 0.8, (100, 2))
    actions, _ = policy.predict(targets, deterministic=True)
    slope = (actions * targets).sum() / np.square(targets).sum()  # clipped noise makes the best one a little over 1
    assert abs(slope) < 0.5 if is_control else slope > 0.6


def test_temperature_scales_the_deviation_and_actions_stay_in_range():
    spec = spec_for(temperature=0.25)
    policy, observations = Policy(spec, spec.network()), np.zeros((4000, 2))
    policy.set_random_seed(0)
    assert policy.predict(observations)[0].std(axis=0) == pytest.approx([0.25 * math.exp(-0.5)] * 2, rel=0.05)
    policy.network.log_deviation.data.fill_(3)
    assert np.abs(policy.predict(observations)[0]).max() == 1


def test_imitation_moves_the_mean_and_not_the_deviation():
    network = spec_for().network()
    network.logits.weight.data.zero_()
    network.log_deviation.data = torch.tensor([0.5, 2]).log()
    losses, _ = network.imitate(Observation(torch.zeros(1, 1, 2), torch.zeros(1, 2)), torch.tensor([[1.0, -1]]))
    losses.sum().backward()
    assert losses.tolist() == [(1 + 1) / 2]
    assert network.logits.bias.grad.tolist() == [-1, 1]
    assert network.log_deviation.grad is None


@pytest.mark.parametrize("correlation", [0, 0.9])
@torch.inference_mode()
def test_correlated_noise_keeps_its_deviation_and_hides_the_last_action(correlation):
    network = make_network(Spaces("vector", (1, 1), 1, is_continuous=True), Design(noise_correlation=correlation))
    seen, noise = (
        Observation(torch.zeros(5000, 1, 1), torch.zeros(5000, 1)),
        ExplorationNoise(np.random.default_rng(0), None, 0, []),
    )
    first, second = (network.explore(seen, noise).actions[:, 0] for _ in range(2))
    assert (np.corrcoef(first, second)[0, 1], second.std()) == pytest.approx((correlation, math.exp(-0.5)), abs=0.05)
    assert torch.equal(network(seen)[1], network(seen._replace(last_action=torch.ones(5000, 1)))[1]) == bool(
        correlation
    )
