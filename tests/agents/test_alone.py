from functools import partial

import numpy as np
import pytest
import torch

import goexplore
from goexplore import GoExploreError
from goexplore.agents.networks import Network, as_tensors
from goexplore.agents.spaces import Observation
from goexplore.envs.games import make_stock
from goexplore.jobs import NewJob
from goexplore.policies.policy import Policy
from goexplore.policies.preprocessing import Preprocessor
from goexplore.training import job
from goexplore.views.progress import Progress
from tests.playing import agent_for, rollouts

CHAIN = "goexplore/Chain-4-v0"


@pytest.mark.parametrize(("frame_cap", "is_truncated"), [(100, True), (108_000, False)])
def test_ataris_frame_cap_is_a_truncation_and_a_lost_game_is_not(frame_cap, is_truncated, monkeypatch):
    monkeypatch.setattr("goexplore.envs.atari.make_stock", partial(make_stock, max_num_frames_per_episode=frame_cap))
    env = job.make_env(*agent_for("breakout", {})[:2], number=0, seed=0)
    env.reset()
    while not any((step := env.step(1))[1:]):
        pass
    assert (step.terminated, step.truncated) == (not is_truncated, is_truncated)


def test_a_truncated_step_is_followed_by_the_value_of_its_own_last_state():
    spec, settings, agent = agent_for(CHAIN, {"num_envs": 3, "num_steps": 14})
    batch = as_tensors(next(rollouts(spec, settings, agent)))
    assert batch.dones.nonzero()[:, 0].tolist() == [12] * 3 and not batch.terminated.any()
    _, values = agent.network(Observation(batch.next_frames[12, :, None], batch.actions[12]))
    torch.testing.assert_close(batch.next_values[12], values)
    torch.testing.assert_close(batch.next_values[:12], batch.values[1:13])


def test_a_mask_a_goal_and_a_state_reach_the_network_as_it_acts_and_as_it_learns(monkeypatch):
    spec, settings, agent = agent_for(CHAIN, {"num_envs": 2, "num_steps": 4})
    observe, features, met = Preprocessor.observe, Network.features, []

    def with_more(*arguments):
        obs = observe(*arguments)
        return obs._replace(action_mask=np.ones(2, bool), goal=obs.frames.sum(), state=np.zeros(3))

    def checked(network, obs):
        assert obs.goal.equal(obs.frames.sum(dim=(1, 2)))
        met.append((torch.is_grad_enabled(), obs.action_mask.shape[1:], obs.state.shape[1:]))
        return features(network, obs)

    monkeypatch.setattr(Preprocessor, "observe", with_more)
    monkeypatch.setattr(Network, "features", checked)
    agent.learn(next(rollouts(spec, settings, agent)))
    assert set(met) == {(False, (2,), (3,)), (True, (2,), (3,))}


@pytest.fixture
def fine_tune(tmp_path):
    def start(source, target):
        spec, _, agent = agent_for(*source)
        new = NewJob(tmp_path, None, {}, Progress(False))
        new_spec, settings, _ = agent_for(target[0], target[1] | {"seed": 1})
        job.create_training(new, new_spec, settings, Policy(spec, agent.network))
        return agent.network, goexplore.load_policy(tmp_path).network

    return start


def test_a_policy_from_pixels_can_start_another_game_whatever_bytes_each_has_chosen(fine_tune):
    source, target = fine_tune(("montezuma_revenge", {"obs": "pixels"}), ("venture", {"obs": "pixels"}))
    torch.testing.assert_close(target.state_dict(), source.state_dict())


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        (("montezuma_revenge", {}), ("venture", {}), "other observations"),
        ((CHAIN, {"agent": "dqn"}), (CHAIN, {"agent": "bbq"}), "no layer in common"),
    ],
)
def test_a_policy_that_has_nothing_to_give_is_refused(source, target, cause, fine_tune):
    with pytest.raises(GoExploreError, match=cause):
        fine_tune(source, target)
