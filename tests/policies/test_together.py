"""Episodes that share the network's passes score as they would alone."""

import random

import gymnasium
import pytest

import goexplore
from goexplore.policies.evaluation import Evaluator

pytestmark = pytest.mark.usefixtures("workers_in_process")


class Walk(gymnasium.Env):
    """It ends by a chance of its own, or by that of `random`. The place may belong to all instances."""

    observation_space, action_space = gymnasium.spaces.Box(0, 99, (1,)), gymnasium.spaces.Discrete(2)
    shared = {}  # noqa: RUF012

    def __init__(self, kind):
        self.kind = kind
        self.state = self.shared if kind == "shared" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state["place"] = 0
        return self.observation_space.low.copy(), {}

    def step(self, action):
        self.state["place"] += 1 + int(action)
        ends = (random if self.kind == "global" else self.np_random).random() < 0.1
        place = min(self.state["place"], 99)
        return self.observation_space.low + place, place, ends, False, {}


for kind in ("own", "global", "shared"):
    gymnasium.register(f"Together-{kind}-v0", Walk, max_episode_steps=20, kwargs={"kind": kind})


@pytest.mark.parametrize("env", ["Together-own-v0", "Together-global-v0", "Together-shared-v0", "Pendulum-v1"])
def test_each_episode_is_as_it_would_be_alone(env, tmp_path):
    job = goexplore.train(env, out=tmp_path, frames=1, workers=0, settings={"num_envs": 1})
    saved = (job / "policy.safetensors").read_bytes()
    alone = [Evaluator(saved).evaluate(seed).score for seed in range(1, 9)]
    assert len(set(alone)) > 4
    assert goexplore.evaluate(job, episodes=8, workers=0)["scores"] == alone
