from itertools import islice

import numpy as np
import pytest

from goexplore.agents.agent import Agent
from goexplore.agents.settings import AgentSettings
from goexplore.envs.simulator import make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.policies.policy import make_policy_spec
from goexplore.settings import ExploreSettings
from goexplore.training.device import CPU, torch_threads
from goexplore.training.explorer import AgentActor


def roll_out(env, seed, steps):
    """The actions played and the learner's rollout, where each step pays 0.01 and the last one is lost."""
    env_spec = EnvSpec.of(env, {}, 0)
    spec, settings = make_policy_spec(env_spec, AgentSettings, {}, "explorer")
    actor, simulator, played = AgentActor(spec), make_simulator(env_spec), []
    simulator.reset()
    params = Agent(spec.spaces, settings, CPU).actor_params()
    with torch_threads(1):
        for action in islice(actor.actions(params, simulator, ExploreSettings(), np.random.default_rng(seed)), steps):
            simulator.step(action)
            played.append(action)
            actor.note(0.01, len(played), is_lost=len(played) == steps)
        batch = actor.rollout()
    assert actor.rollout() is None  # or a rollout that ends before its explorer acts would be given this one again
    return played, batch


@pytest.mark.parametrize("seed", range(3))
def test_on_atari_a_held_action_is_one_step_with_the_sum_of_its_rewards(seed):
    played, batch = roll_out("freeway", seed, 80)
    holds = np.rint(batch.rewards[:, 0] / 0.01).astype(int)
    assert np.repeat(batch.actions[:, 0], holds).tolist() == played[1:]  # the first is random
    assert len(holds) < 60
    assert batch.terminated[:, 0].tolist() == batch.dones[:, 0].tolist() == [False] * (len(holds) - 1) + [True]
    assert np.array_equal(batch.next_frames[:-1], batch.obs.frames[1:, :, -1])


def test_elsewhere_it_chooses_at_every_step():
    played, batch = roll_out("Acrobot-v1", 0, 20)
    assert batch.actions[:, 0].tolist() == played[1:]
