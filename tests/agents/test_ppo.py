import math

import gymnasium
import pytest
import torch

import goexplore
from goexplore.agents.agent import Agent
from goexplore.agents.learners.ppo import clipped_loss, explained_variance, gae, policy_change
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Observation, RolloutBatch, Spaces

HALVES = {"gamma": 0.5, "gae_lambda": 0.5}


def three_steps(heads, bonus):
    """Of two environments, the second all zeros. In the first, a truncation and then a terminal step."""

    def pad(values):
        return torch.stack([torch.tensor(values), torch.zeros_like(torch.tensor(values))], dim=1)

    ends, terminals = pad([False, True, True]), pad([False, False, True])
    values, next_values = (pad(each)[..., None].expand(3, 2, heads) for each in ([1.0, 2, 4], [2.0, 6, 16]))
    batch = RolloutBatch(None, None, pad([0.0, 1, 8]), None, ends, terminals, values=values, next_values=next_values)
    return batch._replace(bonuses=torch.full((3, 2), bonus))


def test_advantages_stop_at_an_episodes_end_but_keep_the_value_of_a_truncation():
    # The errors are 0 + 1 - 1, 1 + 3 - 2 and 8 + 0 - 4. Only the first step has a next one: 0 + 0.25 * 2.
    found = gae(three_steps(1, bonus=0), AgentSettings(**HALVES))
    assert found[..., 0].T.tolist() == [[0.5, 2, 4], [0, 0, 0]]


def test_one_head_adds_the_bonus_to_the_reward():
    found = gae(three_steps(1, bonus=1), AgentSettings(**HALVES))
    assert found[:, 0, 0].tolist() == [1.75, 3, 5]


def test_a_second_head_has_its_own_discount_and_looks_past_the_terminal_step(monkeypatch):
    monkeypatch.setattr("goexplore.agents.learners.ppo.BONUS_DISCOUNT", 0.25)
    # Its errors are 1 + 0.5 - 1, 1 + 1.5 - 2 and 1 + 4 - 4, and the first gets 0.125 of the second.
    found = gae(three_steps(2, bonus=1), AgentSettings(normalise_bonus=True, **HALVES))
    assert found[:, 0].T.tolist() == [[0.5, 2, 4], [0.5625, 0.5, 1]]


@pytest.mark.parametrize(("ratio", "advantage", "loss"), [(2, 1, -1.2), (2, -1, 2), (0.5, 1, -0.5), (0.5, -1, 0.8)])
def test_clipping_only_ever_lowers_the_objective(ratio, advantage, loss):
    assert clipped_loss(torch.tensor([math.log(ratio)]), torch.tensor([advantage]), 0.2).item() == pytest.approx(loss)


def test_the_change_in_the_policy_and_the_variance_that_values_explain():
    change = policy_change(torch.tensor([2, 1.1, 0.5, 1]).log(), clip_range=0.2)
    assert change["approx_kl"] == pytest.approx((1 + 0.1 - 0.5 - math.log(1.1)) / 4)
    assert change["clipfrac"] == 0.5
    assert explained_variance(torch.tensor([1.0, 3]), torch.tensor([0.0, 4])) == 1 - 1 / 4


@pytest.mark.parametrize(("sure_probability", "is_kept"), [(0.9, True), (1, False)])
def test_a_small_error_in_values_does_not_unlearn_a_sure_action(sure_probability, is_kept, seed):
    torch.manual_seed(seed)
    settings = AgentSettings(obs="vector", seed=seed, vf_coef=0, ent_coef=0, sure_probability=sure_probability)
    agent = Agent(Spaces("vector", (1, 8), 3), settings, torch.device("cpu"))
    agent.network.logits.bias.data[0] = 6  # a probability of 0.995
    cues, zeros = torch.arange(128)[None] % 2, torch.zeros(1, 128).long()
    obs, dones = Observation(torch.randn(2, 1, 8)[cues], zeros), cues >= 0

    def log_probs():
        return agent.network(Observation(obs.frames[0], zeros[0]))[0].detach().log_softmax(dim=1)[None, :, 0]

    values = 1 + 0.01 * cues[..., None]  # every step earns 1, and one cue is overrated by a hundredth
    agent.learn(
        RolloutBatch(
            obs, zeros, zeros + 1.0, obs.frames[:, :, -1], dones, dones, None, log_probs(), values, values, zeros
        )
    )
    assert (log_probs().exp().min() > 0.98) == is_kept


def test_normalised_rewards_teach_the_same_whatever_their_size(tmp_path):
    def learnt(factor, normalises):
        def env():
            return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: factor * reward)

        out, settings = tmp_path / f"{factor}{normalises}", {"num_envs": 2, "normalise_rewards": normalises}
        return goexplore.load_policy(
            goexplore.train(env, out=out, frames=1, workers=0, settings=settings)
        ).network.value.weight

    assert learnt(1, True).allclose(learnt(64, True), atol=1e-5)
    assert not learnt(1, False).allclose(learnt(64, False), atol=1e-5)


def test_a2c_follows_the_policy_gradient_of_unnormalised_returns(monkeypatch):
    settings = AgentSettings.parse({"agent": "a2c", "obs": "vector", "gamma": 0.5, "ent_coef": 0})
    agent, gradients = Agent(Spaces("vector", (1, 1), 2), settings, torch.device("cpu")), []
    heads = agent.network.logits, agent.network.value
    for head in heads:
        head.weight.data.zero_()
    monkeypatch.setattr(
        agent.learner.optimizer,
        "step",
        lambda loss: gradients.append(torch.autograd.grad(loss, [head.bias for head in heads])) or loss,
    )
    frames, actions, never = torch.zeros(2, 1, 1, 1), torch.tensor([[0], [1]]), torch.zeros(2, 1, dtype=torch.bool)
    played = Observation(frames, actions), actions, torch.tensor([[1.0], [2]]), frames[:, :, 0], never, never, None
    halves, next_values = torch.full((2, 1), math.log(0.5)), torch.tensor([[[0.0]], [[8]]])
    agent.learn(RolloutBatch(*played, halves, torch.zeros(2, 1, 1), next_values, 0 * actions))
    # The returns are 1 + 6 / 2 and 2 + 8 / 2. The first logit's gradient is -(4 * 0.5 - 6 * 0.5) / 2.
    [(of_logits, of_value)] = gradients
    assert of_logits.tolist() == pytest.approx([0.5, -0.5]) and of_value.item() == pytest.approx(0.5 * 2 * -5)
