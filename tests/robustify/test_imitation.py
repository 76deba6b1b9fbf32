import numpy as np
import pytest
import torch

from goexplore.agents.agent import Agent
from goexplore.agents.learners.dqn import margin_losses
from goexplore.demonstrations import Demonstration
from goexplore.policies.policy import Policy
from goexplore.training.imitation import imitation_loss, self_imitation
from robustify.curriculum import Curriculum
from robustify.imitation import DemoExamples
from robustify.rewards import RewardFunction, discounted_returns
from tests.robustify.setups import setup_of


def imitating(setup):
    demos, agent = setup.record_demos(), Agent(setup.spec.spaces, setup.settings, torch.device("cpu"))
    agent.adapt(torch.from_numpy(demos[0].frames))
    curriculum = Curriculum(dict(enumerate(setup.stages(demos))), setup.settings)
    return demos, agent, DemoExamples(setup, demos, curriculum, RewardFunction.of(demos, setup.settings))


def test_the_margin_loss_is_zero_once_any_right_action_leads_by_the_margin():
    values = torch.tensor([[1.0, 3, 2], [1, 3, 2.75], [1, 3, 2], [5, 3, 2]])
    is_right = torch.tensor([[0, 1, 0], [0, 1, 0], [1, 0, 0], [1, 0, 1]]).bool()
    assert margin_losses(values, is_right, 0.5).tolist() == [0, 0.25, 2.5, 0]


def test_self_imitation_follows_only_what_did_better_than_expected():
    returns = discounted_returns(np.array([0.0, 1, 4]), 0.5)
    assert returns.tolist() == [1.5, 3, 4]
    # Only the second falls short, by 2: 5 * 2 + 0.1 * 2 ** 2 / 2.
    loss = self_imitation(torch.tensor([7.0, 5, 9]), torch.tensor([2.0, 1, 4]), torch.tensor(returns))
    assert loss.tolist() == pytest.approx([0, 10.2, 0])


def test_self_imitations_returns_hold_all_that_the_value_learns():
    lake = Demonstration("FrozenLake-v1", bytes([1, 1, 2, 2, 1, 2]), 1, "", {"is_slippery": False})
    _, _, imitation = imitating(setup_of(lake, gamma=0.5, progress_reward=0.25, stage_reward=2))
    assert imitation.returns[-3:].tolist() == [1.125, 1.75, 1 + 2]  # the goal's own square is never a cell on the way


def test_a_demonstration_is_replayed_with_trainings_rewards(two_crossings):
    [demo], _, imitation = imitating(two_crossings)
    batch = imitation.steps
    assert batch.rewards[batch.dones].tolist() == [1.5, 1.5]
    assert batch.rewards.sum() == 3
    assert np.flatnonzero(batch.terminated).tolist() == [demo.length - 1]
    assert np.array_equal(batch.obs.frames[1:, -1], batch.next_frames[:-1])


@pytest.mark.parametrize(("weight", "imitates"), [(1, True), (0, False)])
def test_a_q_learner_follows_the_demonstration_only_by_the_margin_loss(weight, imitates, to_the_key, seed):
    setup = setup_of(to_the_key.demos[0].demonstration, agent="dqn", imitation_weight=weight, seed=seed)
    ([demo], agent, imitation), rng = imitating(setup), np.random.default_rng(seed)
    for _ in range(200):
        agent.learner.optimizer.step(imitation_loss(agent.network, [imitation.draw], rng))
    share = np.mean(Policy(setup.spec, agent.network).act(demo.observations(np.arange(demo.length))) == demo.actions)
    assert share > 0.8 if imitates else share < 0.5
