import numpy as np
import pytest
import torch

from goexplore.agents.layers import NoisyLinear, signed_root
from goexplore.agents.spaces import Observation
from goexplore.training.collector import BehaviourPolicy
from tests.playing import agent_for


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


@pytest.mark.parametrize("name", ["noisy-dqn", "noisy-dueling"])
def test_dqn_keeps_its_noise_for_a_rollout(name):
    """Drawn for every action, it played like uniform random actions, and never crossed Freeway's road."""
    spec, _, agent = agent_for("CartPole-v1", {"agent": name})
    behaviour = BehaviourPolicy(spec)
    scores = []
    behaviour._network.logits.register_forward_hook(lambda layer, inputs, output: scores.append(output.sum().item()))
    obs = Observation(np.ones((1, 1, 4), np.float32), np.zeros(1, np.int64))
    rng = np.random.default_rng(0)
    for _ in range(3):
        behaviour.load(agent.actor_params(), rng)
        for _ in range(5):
            behaviour.choose(obs)
    assert [len(set(each)) for each in np.reshape(scores, (3, 5))] == [1, 1, 1]
    assert len(set(scores)) == 3
