import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from goexplore.agents.agent import Agent
from goexplore.agents.learners.dqn import double_targets, duel
from goexplore.agents.learners.off_policy import ReplayBuffer, n_step_returns
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Observation, RolloutBatch, Spaces


def test_one_network_chooses_and_the_other_values():
    choosing, valuing = torch.tensor([[[0.0, 5, 1], [3, 0, 1]], [[9, 2, 7], [4, 8, 6]]])
    assert double_targets(torch.tensor([1.0, 10]), torch.tensor([0.5, 0.25]), choosing, valuing).tolist() == [2, 11]


def test_dueling_centres_the_advantages_of_each_state():
    assert duel(torch.tensor([[10.0], [0]]), torch.tensor([[1.0, 2, 6], [0, 0, 3]])).tolist() == [
        [8, 9, 13],
        [-1, -1, 2],
    ]


def test_epsilon_falls_in_a_line():
    chosen = AgentSettings(agent="dqn", epsilon=0.2, epsilon_steps=100, buffer_size=1000)
    learner = Agent(Spaces("vector", (1, 1), 2), chosen, torch.device("cpu")).learner
    assert [learner.epsilon(steps) for steps in (0, 25, 100, 500)] == pytest.approx([1, 0.8, 0.2, 0.2])


def test_n_step_returns_stop_at_every_end_and_keep_a_value_after_a_truncation():
    ends, terminals = np.array([[0, 0, 1, 0, 1], [0, 0, 1, 0, 0]], bool)
    returns, discounts, spans = n_step_returns(np.array([1.0, 2, 4, 8, 16]), ends, terminals, 0.5, 2)
    assert returns.tolist() == [2, 4, 4, 16, 16]
    assert discounts.tolist() == [0.25, 0, 0, 0.25, 0.5]
    assert spans.tolist() == [2, 2, 1, 2, 1]


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.integers(12, 90), st.integers(1, 4), st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(0, 99))
def test_the_ring_gives_back_only_steps_that_were_played(size, depth, rounds, seed):
    """Each frame is its environment's number and its time. An action and its reward are its time."""
    generator, games, now = torch.Generator().manual_seed(seed), 3, 10
    replay = ReplayBuffer(Spaces("vector", (depth, 2), 2), size, gamma=1, n_steps=3)
    for steps in rounds:
        time, game = torch.meshgrid(torch.arange(now, now + steps), torch.arange(games), indexing="ij")
        frames = torch.stack([torch.stack([game, time + at], dim=-1) for at in range(1 - depth, 2)], dim=2).float()
        ends = torch.rand(steps, games, generator=generator) < 0.2
        replay.add(
            RolloutBatch(
                Observation(frames[:, :, :-1], time - 1), time, time.float(), frames[:, :, -1], ends, ends & False
            )
        )
        now += steps

        batch = replay.sample(200, generator)
        first, later = batch.actions, batch.next_obs.last_action + 1
        assert (batch.obs.last_action == first - 1).all()
        assert (batch.returns == (first + later - 1) * (later - first) / 2).all()
        for seen, newest in ((batch.obs.frames, first), (batch.next_obs.frames, later)):
            assert (seen[..., 1] == newest[:, None] + torch.arange(1 - depth, 1)).all()
            assert (seen[..., 0] == batch.obs.frames[:, :1, 0]).all()
