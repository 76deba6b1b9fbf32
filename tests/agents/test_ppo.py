import math

import pytest
import torch

from goexplore.agents.networks import ActorCritic
from goexplore.agents.ppo import PPO, Experience, advantages, clipped_loss
from robustify.settings import RobustifySettings


def test_advantages_stop_at_an_episodes_end_but_keep_the_value_of_a_cut():
    values, rewards, next_values = torch.tensor([[1.0, 2, 4], [0, 1, 8], [2, 6, 0]])[..., None]
    ends = torch.tensor([False, True, True])[:, None]
    experience = Experience(None, None, None, None, values, rewards, next_values, ends)
    # The errors are 0 + 1 - 1, 1 + 3 - 2 and 8 + 0 - 4. Only the first step has a next one: 0 + 0.25 * 2.
    assert advantages(experience, 0.5, 0.5).flatten().tolist() == [0.5, 2, 4]


@pytest.mark.parametrize(("ratio", "advantage", "loss"), [(2, 1, -1.2), (2, -1, 2), (0.5, 1, -0.5), (0.5, -1, 0.8)])
def test_clipping_only_ever_lowers_the_objective(ratio, advantage, loss):
    assert clipped_loss(torch.tensor([math.log(ratio)]), torch.tensor([advantage]), 0.2).item() == pytest.approx(loss)


@pytest.mark.parametrize("shape", [(2, 2), (2, 128), (4, 36, 36)], ids=["few bytes", "all bytes", "pixels"])
@pytest.mark.parametrize("is_control", [False, True], ids=["rewarded", "control"])
def test_it_learns_to_answer_a_cue_unless_the_reward_ignores_the_cue(shape, is_control):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    learner = PPO(ActorCritic(shape, 3), RobustifySettings())
    pictures = torch.randint(256, (3, *shape)).byte()
    learner.network.encoder.adapt(pictures.flatten(0, 1))
    for _ in range(25):
        cues, last_actions = torch.randint(3, (2, 128))
        views = pictures[cues]
        with torch.no_grad():
            logits, values = learner.network(views, last_actions)
        policy = torch.distributions.Categorical(logits=logits)
        actions = policy.sample()
        rewards = (actions == (torch.randint(3, (128,)) if is_control else cues)).float()
        columns = (views, last_actions, actions, policy.log_prob(actions), values, rewards, 0 * values, cues >= 0)
        learner.learn(Experience(*(column[None] for column in columns)), lambda: 0, torch.Generator().manual_seed(0))
    accuracy = (actions == cues).float().mean()
    assert accuracy < 0.6 if is_control else accuracy > 0.85
