import gymnasium
import numpy as np
import pytest
import torch

import goexplore
from goexplore.agents.layers import Memory


class Cue(gymnasium.Env):
    """The first observation says which action pays at the fourth step. A policy's last action could carry that too,
    so only the first of the three actions is allowed before then."""

    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.steps = int(self.np_random.integers(1, 3)), 0
        return self.cue, {}

    def action_masks(self):
        return np.array([self.steps < 3, self.steps == 3, self.steps == 3])

    def step(self, action):
        self.steps += 1
        return 3 * (self.steps == 3), float(action == self.cue), self.steps == 4, False, {}


def test_rows_that_follow_one_another_get_what_single_steps_would():
    torch.manual_seed(0)
    memory, features, states = Memory(3, 4), torch.randn(5, 3), torch.randn(5, 4)
    together = memory(features, states, torch.tensor([False, True, True, False, True]))
    singly, state = [], None
    for row in range(5):
        singly.append(memory(features[row : row + 1], states[row : row + 1] if row in (0, 3) else state, None))
        state = memory.states
    torch.testing.assert_close(together, torch.cat(singly))


@pytest.mark.parametrize("memory", [True, False])
def test_only_a_policy_with_a_memory_recalls_a_cue(memory, seed, tmp_path):
    settings = {"memory": memory, "num_steps": 8}
    job = goexplore.train(Cue, out=tmp_path, frames="10k", seed=seed, workers=0, settings=settings)
    policy, env, state, score = goexplore.load_policy(job), Cue(), None, 0
    for episode in range(100):
        observation, _ = env.reset(seed=episode)
        for step in range(4):
            action, state = policy.predict(observation, state, step == 0, action_masks=env.action_masks())
            observation, reward, *_ = env.step(action)
        score += reward / 100
    for mean in (score, goexplore.evaluate(job, workers=0)["mean"]):
        assert mean > 0.9 if memory else mean < 0.7
