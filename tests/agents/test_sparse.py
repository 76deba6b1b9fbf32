import gymnasium
import numpy as np
import pytest
import torch

import goexplore
from goexplore import GoExploreError
from goexplore.agents.encoders import SparseEncoder
from goexplore.agents.settings import TrainSettings
from goexplore.agents.sparse import (
    FEATURE_BYTES,
    FRAME_BYTES,
    LEG,
    PHASE,
    colours_of,
    edges,
    kept_rows,
    locate,
    margins,
    reduce_screen,
    set_bits,
    sparse_frame,
    surroundings,
)
from goexplore.api.plans import Request
from goexplore.envs.atari import Atari
from goexplore.envs.spec import EnvSpec
from goexplore.policies.env import PolicyEnv
from goexplore.policies.policy import Policy
from goexplore.views.progress import Progress


def settled(env, values):
    """The policy's description and the settings of a new job on a CPU."""
    request = Request("train", env, {}, Progress(False), device="cpu")
    return request.settle(EnvSpec.of(env), TrainSettings, values, "alone")


def test_bits_are_counted_through_the_whole_array():
    assert set_bits(np.array([[0, 5], [128, 0]], np.uint8)).tolist() == [8, 10, 23]


def test_a_box_gives_its_left_edge_in_a_band_and_its_top_in_a_strip():
    screen = np.zeros((210, 160, 3), np.uint8)
    screen[30:36, 50:58] = 69  # colour 5
    background = {160 * band for band in range(15)} | {2400 + 105 * strip for strip in range(4)}
    box = {160 * 2 + 50, 2400 + 105 * 1 + 15}  # a band has 14 rows of the screen, and a strip 40 columns
    assert set(edges(colours_of(reduce_screen(screen))).tolist()) == {64 * place for place in background} | {
        64 * place + 5 for place in box
    }


def scene(x, y):
    """A player of grey 110 with a block of grey 5 to its right."""
    grey = np.zeros((105, 160), np.uint8)
    grey[y : y + 4, x - 2 : x + 2], grey[y + 4 : y + 8, x + 12 : x + 16] = 110, 5
    return grey


def test_the_player_is_the_tallest_small_object_of_its_colour():
    lava = np.zeros((105, 160), np.uint8)
    lava[70:90, 30:130] = lava[95, 70:90] = lava[5:7, 100:104] = 110
    assert locate(scene(80, 50), 110) == locate(scene(80, 50) | lava, 110) == (80, 50)
    assert locate(lava[10:90], 110) is None
    assert locate(scene(80, 50), 111) is None


def test_margins_tell_digits_apart_that_have_the_same_edges():
    five, six = np.zeros((2, 105, 160), np.uint8)
    five[2:7:2, 64:70] = six[2:7:2, 64:70] = five[3, 64] = five[5, 69] = six[3, 64] = six[5, 69] = six[5, 64] = 200
    assert np.array_equal(edges(colours_of(five)), edges(colours_of(six)))
    [one], [other] = margins(five), margins(six)
    assert one != other


@pytest.mark.parametrize(("x", "y"), [(80, 50), (5, 95), (141, 23)])
def test_what_is_beside_the_player_looks_the_same_anywhere(x, y):
    # There are 16 tiles in a row, and the player's top is at the corner of row 2 and column 8.
    player, block = {64 * (2 * 16 + column) + 110 % 64 for column in (7, 8)}, {64 * (3 * 16 + 11) + 5}
    assert set(surroundings(colours_of(scene(x, y)), x, y).tolist()) == player | block


def test_a_game_with_a_taller_screen_has_features_too():
    game = Atari("air_raid")
    game.step(0)
    assert len(game.rgb) > 210
    assert 20 < len(set_bits(sparse_frame(reduce_screen(game.rgb)))) < 2000


@pytest.mark.parametrize("name", ["air_raid", "ms_pacman", "pitfall"])
def test_the_quick_grey_of_training_is_that_of_the_stock_screen(name):
    game = Atari(name)
    for step in range(100):
        game.step(step // 10 % game.controls.size)
        assert np.array_equal(game.grey_rows(kept_rows), reduce_screen(game.rgb))


@pytest.mark.parametrize("learns", [False, True])
def test_the_encoder_sums_what_is_there_what_has_come_and_what_has_gone(learns):
    encoder, frames = SparseEncoder(), torch.zeros(3, 2, FRAME_BYTES, dtype=torch.uint8)
    frames[0, :, 0], frames[2, :, FEATURE_BYTES - 1] = torch.tensor([0b011, 0b110]), torch.tensor([0, 128])
    rows, table, sums = [[1, 2, 16_384 + 2, 32_767 - 0], [], [16_383, 32_767]], encoder.table.weight, []
    encoder.table.register_forward_hook(lambda module, inputs, output: sums.append(output))
    with torch.set_grad_enabled(learns):
        encoder(frames)
        expected = torch.stack([table[each].sum(dim=0) for each in rows])
    torch.testing.assert_close(sums[0], expected)
    if learns:
        weights = torch.randn_like(expected)
        [ours], [torchs] = (torch.autograd.grad(each, table, weights) for each in (sums[0], expected))
        torch.testing.assert_close(ours.to_dense(), torchs)


@pytest.mark.parametrize("byte", [PHASE, LEG])
def test_the_encoder_heeds_privileged_bytes_only_in_the_latest_frame(byte):
    frames = torch.zeros(3, 2, FRAME_BYTES, dtype=torch.uint8)
    frames[1, 0, byte] = frames[2, 1, byte] = 7
    plain, earlier, latest = SparseEncoder()(frames)
    assert torch.equal(plain, earlier) and not torch.allclose(plain, latest)


def test_what_a_feature_means_may_turn_with_the_phase():
    """Half a period on, a first harmonic's gate has changed its sign, and a second one's has not."""
    encoder, frames = SparseEncoder(), torch.zeros(2, 2, 2, FRAME_BYTES, dtype=torch.uint8)  # [phases, screens, ...]
    frames[:, 1, :, 0], frames[0, :, 1, PHASE], frames[1, :, 1, PHASE] = 1, 5, 37
    torch.nn.init.normal_(encoder.timed)
    outputs = encoder(frames.flatten(0, 1)).unflatten(0, (2, 2))
    early, late = outputs[:, 1, 64:] - outputs[:, 0, 64:]
    assert early.abs().min() > 0
    torch.testing.assert_close(late[:12], early[:12] * torch.tensor([-1] * 6 + [1] * 6), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("env", "settings", "encoder"),
    [
        ("freeway", {"obs": "pixels"}, "sparse"),
        ("freeway", {"obs": "pixels", "agent": "noisy-dqn"}, "sparse"),
        ("freeway", {"obs": "pixels", "agent": "rnd"}, "cnn"),
        ("freeway", {"obs": "pixels", "encoder": "cnn"}, "cnn"),
        ("goexplore/Maze-1-v0", {}, "cnn"),
    ],
)
def test_a_new_job_takes_sparse_features_where_they_can_serve(env, settings, encoder):
    assert settled(env, settings)[1].encoder == encoder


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
        settled(env, {"encoder": "sparse"} | settings)


@pytest.mark.filterwarnings("ignore:.* ignores the setting")
@pytest.mark.parametrize("agent", ["ppo", "noisy-dueling", "randomized-prior", "bayesian-dqn", "mnf-dqn"])
def test_an_agent_changes_the_used_rows_of_its_table_and_resumes(agent, tmp_path):
    def table():
        return goexplore.load_policy(tmp_path).network.encoder.table.weight.detach()

    settings = {
        "obs": "pixels",
        "encoder": "sparse",
        "num_envs": 1,
        "num_steps": 32,
        "batch_size": 64,
        "buffer_size": 1000,
    }
    goexplore.train("freeway", out=tmp_path, agent=agent, frames=200, workers=0, device="cpu", settings=settings)
    before = table()
    goexplore.resume(tmp_path, frames=500, workers=0, device="cpu")
    assert 0 < (table() != before).any(dim=1).float().mean() < 0.9


def test_an_explorer_can_see_sparse_features(tmp_path):
    settings = {"agent.obs": "pixels", "agent.encoder": "sparse", "batch_size": 2, "rollout_steps": 10}
    goexplore.run("freeway", out=tmp_path, explorer="count", frames=200, workers=0, device="cpu", settings=settings)
    assert goexplore.load_policy(tmp_path / "explorer").spec.spaces.is_sparse


@pytest.mark.parametrize("encoder", ["sparse", "cnn"])
def test_a_policy_is_fine_tuned_with_its_own_encoder(encoder, tmp_path):
    common = {"obs": "pixels", "frames": 1, "workers": 0, "device": "cpu"}
    small = {"num_envs": 1, "num_steps": 8}
    first = goexplore.train("freeway", out=tmp_path / "a", settings=small | {"encoder": encoder}, **common)
    second = goexplore.train("freeway", out=tmp_path / "b", start_from=first, settings=small, **common)
    assert goexplore.load_policy(second).spec.spaces.is_sparse == (encoder == "sparse")


def test_predict_makes_the_features_that_training_saw_from_stock_screens():
    spec, _ = settled("montezuma_revenge", {"obs": "pixels", "encoder": "sparse"})
    policy, training, state = Policy(spec, spec.network()), PolicyEnv(spec.eval_config, spec.preprocessor), None
    stock = gymnasium.make("ALE/MontezumaRevenge-v5", repeat_action_probability=0)
    stock.reset(seed=0)
    training.simulator.reset()
    for _ in range(5):
        training.play_exactly(3)
        _, state = policy.predict(stock.step(3)[0], state)
    assert np.array_equal(state.frames[0], training.obs.frames)
    assert not np.array_equal(*training.obs.frames)
