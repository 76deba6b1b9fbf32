import math

import gymnasium
import pytest
import torch

import goexplore
from goexplore.agents.learners.ppo import advantages, clipped_loss
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Estimates, Experience, RolloutBatch

HALVES = {"discount": 0.5, "gae_lambda": 0.5, "bonus_discount": 0.25}


def three_steps(heads):
    """Of two games, the second all zeros. In the first, a cut and then a terminal step."""

    def pad(values):
        return torch.stack([torch.tensor(values), torch.zeros_like(torch.tensor(values))], dim=1)

    ends, terminals = pad([False, True, True]), pad([False, False, True])
    values, next_values = (pad(each)[..., None].expand(3, 2, heads) for each in ([1.0, 2, 4], [2.0, 6, 16]))
    return RolloutBatch(
        Experience(*[None] * 3, pad([0.0, 1, 8]), None, None, ends, terminals), Estimates(None, values, next_values), 0
    )


def test_advantages_stop_at_an_episodes_end_but_keep_the_value_of_a_cut():
    # The errors are 0 + 1 - 1, 1 + 3 - 2 and 8 + 0 - 4. Only the first step has a next one: 0 + 0.25 * 2.
    found = advantages(three_steps(1), torch.zeros(3, 2), AgentSettings(**HALVES))
    assert found[..., 0].T.tolist() == [[0.5, 2, 4], [0, 0, 0]]


def test_one_head_adds_the_bonus_to_the_reward():
    found = advantages(three_steps(1), torch.ones(3, 2), AgentSettings(**HALVES))
    assert found[:, 0, 0].tolist() == [1.75, 3, 5]


def test_a_second_head_has_its_own_discount_and_looks_past_the_terminal_step():
    # Its errors are 1 + 0.5 - 1, 1 + 1.5 - 2 and 1 + 4 - 4, and the first gets 0.125 of the second.
    found = advantages(three_steps(2), torch.ones(3, 2), AgentSettings(two_heads=True, **HALVES))
    assert found[:, 0].T.tolist() == [[0.5, 2, 4], [0.5625, 0.5, 1]]


@pytest.mark.parametrize(("ratio", "advantage", "loss"), [(2, 1, -1.2), (2, -1, 2), (0.5, 1, -0.5), (0.5, -1, 0.8)])
def test_clipping_only_ever_lowers_the_objective(ratio, advantage, loss):
    assert clipped_loss(torch.tensor([math.log(ratio)]), torch.tensor([advantage]), 0.2).item() == pytest.approx(loss)


def test_normalised_rewards_teach_the_same_whatever_their_size(tmp_path):
    def learnt(factor, normalises):
        def env():
            return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: factor * reward)

        out, settings = tmp_path / f"{factor}{normalises}", {"games": 2, "normalise_rewards": normalises}
        return goexplore.load_policy(goexplore.train(env, out=out, frames=1, settings=settings)).network.value.weight

    assert learnt(1, True).allclose(learnt(64, True), atol=1e-5)
    assert not learnt(1, False).allclose(learnt(64, False), atol=1e-5)
