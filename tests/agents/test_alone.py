from functools import partial

import numpy as np
import pytest
import torch
from goexplore.training.envs import AtariGame

from goexplore import GoExploreError
from goexplore.envs.spec import make_stock
from goexplore.policies.policy import Policy
from goexplore.training import job
from goexplore.training.job import Training

CHAIN = "goexplore/Chain-4-v0"


@pytest.mark.parametrize(("frame_cap", "is_cut"), [(100, True), (108_000, False)])
def test_ataris_frame_cap_is_a_cut_and_a_lost_game_is_not(frame_cap, is_cut, monkeypatch):
    monkeypatch.setattr("goexplore.envs.atari.make_stock", partial(make_stock, max_num_frames_per_episode=frame_cap))
    game = AtariGame(job.resolve("breakout", {})[0], knowledge=True)
    game.take_up(None, None, np.random.default_rng(0))
    while not (step := game.step(1)).ended:
        assert not step.truncated
    assert step.truncated == is_cut


def fine_tune(source, target):
    spec, _ = job.resolve(*source)
    policy, training = Policy(spec, spec.network()), Training(*job.resolve(*target), torch.device("cpu"))
    training.start_from(policy)
    return policy.network, training.agent.network


def test_a_policy_from_pixels_can_start_another_game_whatever_bytes_each_has_chosen():
    source, target = fine_tune(("montezuma_revenge", {"obs": "pixels"}), ("venture", {"obs": "pixels"}))
    torch.testing.assert_close(target.state_dict(), source.state_dict())


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        (("montezuma_revenge", {}), ("venture", {}), "other observations"),
        ((CHAIN, {"agent": "dqn"}), (CHAIN, {"agent": "bbq"}), "no layer in common"),
    ],
)
def test_a_policy_that_has_nothing_to_give_is_refused(source, target, cause):
    with pytest.raises(GoExploreError, match=cause):
        fine_tune(source, target)
