import gymnasium
import numpy as np
import pytest
import torch

import goexplore
from goexplore import GoExploreError
from goexplore.agents.encoders import SparseEncoder
from goexplore.agents.sparse import FEATURE_BYTES, edges, set_bits, sparse_features
from goexplore.api.plans import plan_training
from goexplore.envs.atari import Atari
from goexplore.policies.env import PolicyEnv
from goexplore.policies.policy import Policy


def test_bits_are_counted_through_the_whole_array():
    assert set_bits(np.array([[0, 5], [128, 0]], np.uint8)).tolist() == [8, 10, 23]


def test_a_box_gives_its_left_edge_in_a_band_and_its_top_in_a_strip():
    screen = np.zeros((210, 160, 3), np.uint8)
    screen[30:36, 50:58] = 69  # colour 5
    background = {160 * band for band in range(15)} | {2400 + 105 * strip for strip in range(4)}
    box = {160 * 2 + 50, 2400 + 105 * 1 + 15}  # a band has 14 rows of the screen, and a strip 40 columns
    assert set(edges(screen).tolist()) == {64 * place for place in background} | {64 * place + 5 for place in box}


def test_a_game_with_a_taller_screen_has_features_too():
    game = Atari("air_raid")
    game.step(0)
    assert len(game.rgb) > 210
    assert 20 < len(set_bits(sparse_features(game.rgb))) < 2000


@pytest.mark.parametrize("learns", [False, True])
def test_the_encoder_sums_what_is_there_what_has_come_and_what_has_gone(learns):
    encoder, frames = SparseEncoder(), torch.zeros(3, 2, FEATURE_BYTES, dtype=torch.uint8)
    frames[0, :, 0], frames[2, :, -1] = torch.tensor([0b011, 0b110]), torch.tensor([0, 128])
    rows = [[1, 2, 2 + 5003, 0 + 10_006], [], [16_383, 5002]]
    with torch.set_grad_enabled(learns):
        found, expected = encoder(frames), torch.stack([encoder.table[each].sum(dim=0) for each in rows])
    torch.testing.assert_close(found, expected)
    if learns:
        weights = torch.randn_like(found)
        [ours], [torchs] = (torch.autograd.grad(each, encoder.table, weights) for each in (found, expected))
        torch.testing.assert_close(ours.to_dense(), torchs)


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        ("freeway", {}, "--obs pixels"),
        ("goexplore/Maze-1-v0", {}, "an Atari game"),
        ("freeway", {"obs": "pixels", "agent": "rnd"}, "needs encoder=cnn"),
    ],
)
def test_sparse_features_are_refused_where_they_cannot_serve(env, settings, cause):
    with pytest.raises(GoExploreError, match=cause):
        plan_training(env, {"encoder": "sparse"} | settings, "cpu", print)


@pytest.mark.parametrize("agent", ["ppo", "noisy-dueling", "randomized-prior", "bayesian-dqn", "mnf-dqn"])
def test_an_agent_learns_its_table_and_resumes(agent, tmp_path):
    def table():
        return goexplore.load_policy(tmp_path).network.encoder.table.detach()

    settings = {"obs": "pixels", "encoder": "sparse", "num_envs": 2, "num_steps": 160}
    goexplore.train("freeway", out=tmp_path, agent=agent, frames="2k", workers=0, device="cpu", settings=settings)
    before = table()
    goexplore.resume(tmp_path, frames="5k", workers=0, device="cpu")
    assert 0 < (table() != before).any(dim=1).float().mean() < 0.9


def test_an_explorer_learns_from_sparse_features(tmp_path):
    settings = {"agent.obs": "pixels", "agent.encoder": "sparse", "batch_size": 4}
    goexplore.run("freeway", out=tmp_path, explorer="count", frames="4k", workers=0, device="cpu", settings=settings)
    assert goexplore.load_policy(tmp_path / "explorer").spec.spaces.is_sparse


def test_a_policy_with_sparse_features_is_fine_tuned_with_them(tmp_path):
    common = {"obs": "pixels", "frames": 1, "workers": 0, "device": "cpu"}
    small = {"num_envs": 1, "num_steps": 8}
    first = goexplore.train("freeway", out=tmp_path / "a", settings=small | {"encoder": "sparse"}, **common)
    second = goexplore.train("freeway", out=tmp_path / "b", start_from=first, settings=small, **common)
    assert goexplore.load_policy(second).spec.spaces.is_sparse


def test_predict_makes_the_features_that_training_saw_from_stock_screens():
    spec, _ = plan_training("montezuma_revenge", {"obs": "pixels", "encoder": "sparse"}, "cpu", print)
    policy, training, state = Policy(spec, spec.network()), PolicyEnv(spec.conditions, spec.preprocessor), None
    stock = gymnasium.make("ALE/MontezumaRevenge-v5", repeat_action_probability=0)
    stock.reset(seed=0)
    for _ in range(5):
        training.play_exactly(3)
        _, state = policy.predict(stock.step(3)[0], state)
    assert np.array_equal(state.frames[0], training.obs.frames)
    assert not np.array_equal(*training.obs.frames)
