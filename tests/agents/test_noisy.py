import pytest
import torch

from goexplore.agents.layers import NoisyLinear, signed_root


def test_the_signed_root():
    assert signed_root(torch.tensor([-4, 0, 0.25])).tolist() == [-2, 0, 0.5]


@torch.no_grad()
def test_a_weight_is_its_mean_plus_sigma_times_noise():
    layer = NoisyLinear(2, 1, is_factorised=False)
    for name, value in {"weight": 1, "weight_sigma": 2, "bias": 10, "bias_sigma": 4}.items():
        getattr(layer, name).fill_(value)
    assert layer(torch.tensor([1.0, 3])).item() == 14
    layer.weight_noise, layer.bias_noise = torch.tensor([[0.5, -1]]), torch.tensor([0.25])
    assert layer.eval()(torch.tensor([1.0, 3])).item() == 2 * 1 - 1 * 3 + 11


@pytest.mark.parametrize(
    ("is_factorised", "reach", "sigma", "rank"), [(True, 0.1, 0.05, 1), (False, 0.1732, 0.017, 30)]
)
def test_each_kind_of_noise_starts_as_in_the_paper(is_factorised, reach, sigma, rank):
    torch.manual_seed(0)
    layer = NoisyLinear(100, 30, is_factorised).requires_grad_(False)
    layer.redraw(torch.Generator().manual_seed(0))
    assert layer.weight.abs().max() == pytest.approx(reach, rel=0.01)
    assert layer.weight_sigma.unique().item() == layer.bias_sigma.unique().item() == pytest.approx(sigma)
    assert torch.linalg.matrix_rank(torch.cat([layer.weight_noise, layer.bias_noise[:, None]], dim=1)) == rank
