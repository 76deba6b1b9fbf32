"""Continuous actions, on a task of one step: the best action is the observation."""

import math

import numpy as np
import pytest
import torch

from goexplore.agents.agent import Agent
from goexplore.agents.networks import Design
from goexplore.agents.settings import AgentSettings
from goexplore.envs.observations import Part
from goexplore.policies.policy import Policy, PolicySpec
from goexplore.policies.preprocessing import Preprocessor
from goexplore.training.collector import Actor, Step, combine


class Aiming:
    def __init__(self, is_control):
        self._is_control = is_control

    def take_up(self, paused, plan, rng):
        self._rng = rng
        self.begin()

    def begin(self):
        self.view, self.last_action = self._rng.uniform(-0.8, 0.8, (1, 2)).astype(np.float32), np.zeros(2, np.float32)

    def step(self, action):
        target = self._rng.uniform(-0.8, 0.8, 2) if self._is_control else self.view[0]
        return Step(-np.square(action - target).sum(), ended=True)

    def put_away(self):
        return True, [], 1


def spec_for(settings, **others):
    senses = Preprocessor(obs="vector", parts=(Part(kind="numbers", shape=(2,)),))
    return PolicySpec(env="", senses=senses, action_count=2, is_continuous=True, design=Design.of(settings), **others)


@pytest.mark.parametrize("name", ["ppo", "icm", "sac"])
@pytest.mark.parametrize("is_control", [False, True], ids=["rewarded", "control"])
def test_it_learns_to_aim_unless_the_reward_ignores_the_target(name, is_control):
    for_sac = {"batch_size": 64, "replay_ratio": 8, "learning_rate": 0.01} if name == "sac" else {}
    settings = AgentSettings.parse({"agent": name, "obs": "vector", "minibatches": 2} | for_sac)
    spec = spec_for(settings)
    agent, actor = Agent(spec.spaces, settings, torch.device("cpu")), Actor(spec, lambda: Aiming(is_control), False)
    for number in range(10):
        agent.learn(combine([actor.play(agent.params(), [None] * 128, None, 1, [number]).record]))
    targets = np.random.default_rng(0).uniform(-0.8, 0.8, (100, 2))
    actions, _ = Policy.load(Policy(spec, agent.network).to_bytes()).predict(targets, deterministic=True)
    miss = np.abs(actions - targets).mean()
    assert miss > 0.3 if is_control else miss < 0.2


def test_temperature_scales_the_deviation_and_actions_stay_in_range():
    spec = spec_for(AgentSettings(), temperature=0.25)
    policy, observations = Policy(spec, spec.network()), np.zeros((4000, 2))
    policy.set_random_seed(0)
    assert policy.predict(observations)[0].std(axis=0) == pytest.approx([0.25 * math.exp(-0.5)] * 2, rel=0.05)
    policy.network.log_deviation.data.fill_(3)
    assert np.abs(policy.predict(observations)[0]).max() == 1


def test_imitation_moves_the_mean_and_not_the_deviation():
    network = spec_for(AgentSettings()).network()
    network.logits.weight.data.zero_()
    network.log_deviation.data = torch.tensor([0.5, 2]).log()
    losses, _ = network.imitate(torch.zeros(1, 1, 2), torch.zeros(1, 2), torch.tensor([[1.0, -1]]), 0)
    losses.sum().backward()
    assert losses.tolist() == [(4 + 0.25) / 2]
    assert network.logits.bias.grad.tolist() == [-4, 0.25]
    assert network.log_deviation.grad is None
