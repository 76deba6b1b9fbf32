import pytest
import torch

from goexplore.agents.encoders import (
    GridEncoder,
    PixelEncoder,
    RamEncoder,
    VectorEncoder,
    _sum_by_indexing,
    _sum_of_rows,
)
from goexplore.agents.spaces import Grid


def test_the_quick_backward_pass_gives_torchs_gradient():
    torch.manual_seed(0)
    table, rows, weights = torch.randn(300, 4, requires_grad=True), torch.randint(290, (50, 7)), torch.randn(50, 4)
    [quick] = torch.autograd.grad(_sum_of_rows(rows, table), table, weights)
    [expected] = torch.autograd.grad(table[rows].sum(dim=1), table, weights)
    torch.testing.assert_close(quick, expected)


@torch.no_grad()
def test_an_adapted_encoder_gives_nothing_for_the_usual_input():
    for encoder, shape in ((RamEncoder(5), (2, 5)), (PixelEncoder((4, 36, 36)), (4, 36, 36))):
        usual, other = torch.randint(256, (2, 1, *shape[1:])).byte().expand(2, *shape).contiguous()
        encoder.adapt(usual)
        assert encoder(usual[None]).abs().max() < 1e-5 < 0.1 < encoder(other[None]).abs().max()


def test_an_actors_encoder_follows_new_weights():
    actor, learner, frames = RamEncoder(5), RamEncoder(5), torch.randint(256, (3, 2, 5)).byte()
    learner.adapt(frames[:, 0])
    with torch.inference_mode():
        actor(frames)
        actor.load_state_dict(learner.state_dict())
        acted = actor(frames)
    assert torch.equal(acted, learner(frames))


def test_a_grid_and_the_bytes_around_it_are_both_read_and_only_the_newest():
    encoder, frames = GridEncoder(Grid(first=1, height=5, width=6, channels=2), 62), torch.zeros(5, 2, 62).byte()
    frames[1, 0, 30] = frames[2, 1, 0] = frames[3, 1, 30] = frames[4, 1, 61] = 200
    first, *others = encoder(frames)
    assert [torch.allclose(first, each, atol=1e-5) for each in others] == [True, False, False, False]


def test_fourier_features():
    encoder = VectorEncoder(1, width=8, octaves=2)
    torch.nn.init.eye_(encoder.weight), torch.nn.init.zeros_(encoder.bias)
    assert encoder(torch.tensor([[[0.5]]]))[0, :5].tolist() == pytest.approx([0.5, 0.5, 0, 0, -0.5], abs=1e-6)


def test_the_sum_for_mps_takes_bags_of_any_size():
    table, rows, starts = torch.tensor([[1.0], [10], [100]]), torch.tensor([0, 2, 2, 1]), torch.tensor([0, 0, 3, 4])
    assert _sum_by_indexing(rows, table, starts).tolist() == [[0], [201], [10], [0]]


def test_views_that_repeat_in_an_update_get_their_own_features_and_all_their_gradient():
    encoder = GridEncoder(Grid(first=0, height=5, width=5, channels=1), 25)
    views = torch.randint(4, (3, 1, 25), generator=torch.Generator().manual_seed(0)).byte()
    frames = views[[2, 0, 2, 1, 2]]
    together, singly = encoder(frames), torch.cat([encoder(each[None]) for each in frames])
    torch.testing.assert_close(together, singly)
    gradients = (torch.autograd.grad(each.square().sum(), encoder.linear.weight) for each in (together, singly))
    torch.testing.assert_close(*gradients)
