import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from goexplore.agents.agent import make_network
from goexplore.agents.catalogue import AGENTS
from goexplore.agents.learners.sac import optimistic_shift, soft_values, squash, temperature_loss, upper_bound
from goexplore.agents.networks import ExplorationNoise
from goexplore.agents.settings import Design
from goexplore.agents.spaces import Observation, Spaces


def test_squashing_divides_the_density_by_the_slope_of_tanh():
    actions, log_densities = squash(torch.tensor([[math.atanh(0.6) - 2], [50]]), torch.tensor(2.0), torch.ones(2, 1))
    density = math.exp(-0.5) / (2 * math.sqrt(2 * math.pi)) / (1 - 0.6**2)
    assert (actions[0].item(), log_densities[0].item()) == pytest.approx((0.6, math.log(density)))
    assert log_densities[1].isfinite()


def test_a_soft_value_takes_the_lower_critic():
    assert soft_values(torch.tensor([[3.0, 5], [9, 2]]), torch.tensor([-2.0, 4]), torch.tensor(0.5)).tolist() == [4, 0]


@pytest.mark.parametrize(("entropy", "slope"), [(-5, -3), (1, 3)])
def test_the_temperature_seeks_an_entropy_of_minus_the_dimensions(entropy, slope):
    log_temperature = torch.zeros((), requires_grad=True)
    temperature_loss(log_temperature, torch.tensor([-float(entropy)]), dimensions=2).backward()
    assert log_temperature.grad == slope


def test_the_upper_bound_adds_half_of_the_critics_gap_for_each_unit_of_optimism():
    assert upper_bound(torch.tensor([[1.0, 5], [5, 1]]), optimism=3).tolist() == [9, 9]


def test_the_shift_spends_its_divergence_along_the_slope():
    # Σg is [3, -8] and √(gᵀΣg) is 5.
    deviations = torch.tensor([1.0, 2])
    shifts = optimistic_shift(torch.tensor([[3.0, -2], [0, 0]]), deviations, divergence=2)
    assert shifts.flatten().tolist() == pytest.approx([1.2, -3.2, 0, 0])
    assert kl_divergence(Normal(shifts[0], deviations), Normal(0, deviations)).sum() == pytest.approx(2)


@pytest.mark.parametrize(("agent", "optimism", "expected"), [("sac", 3, 0), ("oac", 0, -1), ("oac", 3, 1)])
def test_oac_explores_where_the_critics_disagree_and_saves_an_unshifted_policy(agent, optimism, expected, monkeypatch):
    monkeypatch.setitem(AGENTS, "oac", AGENTS["oac"]._replace(shift=0.5))  # which is one deviation
    design = Design(agent=agent, optimism=optimism)
    network = make_network(Spaces("vector", (1, 1), 1, is_continuous=True), design).requires_grad_(False)
    network.q_values = lambda _, actions: torch.cat([5 + actions, -2 * actions], dim=1)  # the mean falls, the gap grows
    seen, rng = Observation(torch.zeros(2000, 1, 1), torch.zeros(2000, 1)), np.random.default_rng(0)
    with torch.inference_mode():
        raw = np.arctanh(network.explore(seen, ExplorationNoise(rng, None, 0, [])).actions)
    assert (raw.mean(), raw.std()) == pytest.approx((expected, 1), abs=0.07)
    assert not network.act(seen, 1, rng).any()
