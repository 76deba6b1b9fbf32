import math

import gymnasium
import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian
from torch.distributions import Normal, kl_divergence

from goexplore import GoExploreError
from goexplore.agents.agent import make_network
from goexplore.agents.layers import Stack
from goexplore.agents.learners.dqn import double_targets, masked_loss
from goexplore.agents.learners.off_policy import ReplaySamples
from goexplore.agents.learners.posteriors import (
    Coupling,
    Flow,
    FlowLayer,
    GaussianLayer,
    covariance_root,
    gaussian_divergence,
    votes,
)
from goexplore.agents.settings import Design
from goexplore.agents.spaces import Observation, Spaces
from tests.playing import agent_for, rollouts


class Still(gymnasium.Env):
    """Nothing changes, and an episode lasts 6 steps."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (4,)), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self._steps = 0
        return np.ones(4, np.float32), {}

    def step(self, action):
        self._steps += 1
        return np.ones(4, np.float32), 0, self._steps == 6, False, {}


def standing_still(name, **others):
    """An agent, and its rollouts."""
    values = {"agent": name, "batch_size": 16, "replay_ratio": 1, "num_envs": 40, "num_steps": 4} | others
    spec, settings, agent = agent_for(Still, values)
    return agent, rollouts(spec, settings, agent)


def two_episodes(agent, batches):
    """Actions [episodes, steps, envs], from three rollouts that each have their own noise."""
    actions = []
    for _ in range(3):
        actions.append(torch.from_numpy(next(batches).actions))
        agent.steps += 1
    return torch.cat(actions).view(2, 6, -1)


@pytest.mark.parametrize("name", ["bootstrapped-dqn", "randomized-prior", "bayesian-dqn", "bbq", "mnf-dqn", "rlsvi"])
def test_an_episode_keeps_its_draw_from_rollout_to_rollout_and_the_next_draws_again(name):
    agent, batches = standing_still(name)
    for key, weights in agent.network.named_parameters():
        if key.endswith(("spreads", "exploring")):  # enough doubt to change the action
            weights.data.normal_(generator=torch.Generator().manual_seed(0))
    actions = two_episodes(agent, batches)
    assert (actions == actions[:, :1]).all()
    assert (actions[0] != actions[1]).any()


def test_thompson_draws_a_head_at_every_step_and_a_vote_never_does():
    by_step, by_vote = (two_episodes(*standing_still("bootstrapped-dqn", acting=way)) for way in ("thompson", "vote"))
    assert (by_step != by_step[:, :1]).any()
    assert len(by_vote.unique()) == 1


def test_the_majority_wins_a_vote_and_the_mean_settles_a_tie():
    assert votes(torch.tensor([[[1.0, 0], [1, 0], [0, 90]]])).argmax() == 0
    assert votes(torch.tensor([[[1.0, 0, 0.9], [0, 2, 1.9]]])).argmax() == 1


def test_each_member_bootstraps_from_its_own_values():
    choosing, valuing = torch.tensor([[[[0.0, 5], [3, 0]]], [[[9, 2], [4, 8]]]])
    assert double_targets(torch.tensor([[1.0]]), torch.tensor([[0.5]]), choosing, valuing).tolist() == [[2, 3]]


def test_a_member_learns_nothing_from_a_masked_step():
    errors, masks = torch.tensor([[1.0, 50], [3, 0.5]]), torch.tensor([[True, False], [True, True]])
    assert masked_loss(errors, torch.zeros(2, 2), masks) == (0.5 + 2.5) / 2 + 0.125 / 2


def test_a_stack_is_its_members_run_apart():
    stack, inputs = Stack(3, [4, 5, 2]), torch.randn(6, 4)
    stack.biases[0].data.normal_()
    (first, second), (bias, _) = stack.weights, stack.biases
    apart = [(inputs @ first[member] + bias[member]).relu() @ second[member] for member in range(3)]
    torch.testing.assert_close(stack(inputs), torch.stack(apart, dim=1))


def test_masks_are_drawn_once_and_the_prior_is_frozen_and_shared_with_the_target():
    agent, batches = standing_still("bootstrapped-dqn", num_envs=10, num_steps=6, prior_scale=3)
    network, seen = agent.network, Observation(torch.ones(1, 1, 4), torch.zeros(1).long())
    prior, masks = network.prior.q_values(seen), []
    for _ in range(2):
        agent.learn(next(batches))
        masks.append(agent.learner.replay.get_extra_state()["masks"].clone())
    assert masks[1][: len(masks[0])].equal(masks[0])
    batch = agent.learner.replay.read(torch.arange(120))
    assert batch.masks.float().mean() == pytest.approx(0.5, abs=0.05)
    assert len(prior.unique()) == prior.numel()
    for each in (network, agent.learner.target):
        torch.testing.assert_close(each.q_values(seen) - each.heads(seen[0][:, 0]), 3 * prior)


def test_regression_fits_each_action_apart_and_draws_with_the_posteriors_covariance():
    design = Design(agent="bayesian-dqn", hidden_units=2, prior_variance=0.5, noise_variance=2)
    network = make_network(Spaces("vector", (1, 2), 2), design)
    network.last_layer = lambda obs: obs.frames
    frames, actions = torch.tensor([[[2.0, 0]], [[2, 2]], [[0, 4]]]), torch.tensor([0, 0, 1])
    network.refit([(ReplaySamples(Observation(frames, None), actions, *[None] * 4), torch.tensor([[1.0], [4], [5]]))])
    # The first action's precision is [[8, 4], [4, 4]] / 2 + 2I, and Φᵀy / 2 is [5, 4].
    # For the second they are diag(2, 10), [0, 10].
    assert network.means.flatten().tolist() == pytest.approx([0.6, 0.7, 0, 1])
    rng = np.random.default_rng(0)
    drawn = np.array([network.realise(network.draw(rng))[0][0].numpy() for _ in range(3000)])
    assert np.cov(drawn.T) == pytest.approx(np.array([[0.2, -0.1], [-0.1, 0.3]]), abs=0.02)


def test_a_prior_too_weak_to_solve_with_is_explained():
    with pytest.raises(GoExploreError, match="lower prior_variance"):
        covariance_root(torch.full((2, 2), 2.0**20).double(), prior_variance=2**19, noise_variance=2**-18)


def test_the_divergence_of_two_weights():
    # log(2 / 1) + (1 + 9) / 8 - 1/2, and nothing for a weight that is its prior.
    assert gaussian_divergence(torch.tensor([3.0, 0]), torch.tensor([1.0, 2]), 4) == pytest.approx(math.log(2) + 0.75)


def test_a_weights_deviation_is_the_softplus_of_its_spread():
    layer = GaussianLayer(99, 100, prior_variance=1)
    noise = layer.sample(torch.Generator().manual_seed(0), is_scored=False)[0] - layer.means
    assert noise.std().item() == pytest.approx(math.log(1 + math.exp(-3)), rel=0.03)


def test_a_coupling_draws_half_of_the_numbers_towards_new_values():
    coupling = Coupling(2, parity=1)
    coupling.out.weight.data.zero_()
    coupling.out.bias.data = torch.tensor([7.0, 10, 5, -2])  # the second gate is then a half
    points, log_determinant = coupling(torch.tensor([3.0, 4]))
    assert [*points.tolist(), log_determinant.item()] == pytest.approx([3, 7, math.log(0.5)])


def test_a_flow_knows_its_jacobian():
    flow, start = Flow(5), torch.linspace(-1, 2, 5)
    torch.testing.assert_close(flow(start)[1], jacobian(lambda points: flow(points)[0], start).logdet())


def test_the_flow_layers_bound_has_the_papers_three_terms():
    layer, twin = FlowLayer(3, 2, prior_variance=1), torch.Generator().manual_seed(0)
    weights, bound = layer.sample(torch.Generator().manual_seed(0), is_scored=True)
    start = layer.factor_means + 0.1**0.5 * torch.randn(3, generator=twin)
    factors, forward = layer.flow(start)
    means = layer.means * torch.cat([factors, torch.ones(1)])[:, None]
    torch.testing.assert_close(weights, means + layer.deviations * torch.randn(4, 2, generator=twin))

    (c, b1, b2), (end, auxiliary) = layer.auxiliary, layer.auxiliary_flow(factors)
    summary = (c @ weights[:3]).tanh().mean()
    log_q = Normal(layer.factor_means, 0.1**0.5).log_prob(start).sum() - forward
    log_r = Normal(b1 * summary, (b2 * summary / 2).exp()).log_prob(end).sum() + auxiliary
    torch.testing.assert_close(
        bound, kl_divergence(Normal(means, layer.deviations), Normal(0, 1)).sum() + log_q - log_r
    )
