"""Variational posteriors: BBQ (Lipton et al., 2018) and MNF-DQN (Touati et al., 2019).

BBQ has an independent Gaussian for each weight. In MNF each input's weights also share a factor, drawn through a
normalising flow, and the bound on the divergence is that of Louizos and Welling (2017).
"""

import math
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad, softplus

from goexplore.agents.layers import through
from goexplore.agents.learners.dqn import QNetwork
from goexplore.agents.networks import Design, ExplorationNoise
from goexplore.agents.spaces import Observation, Spaces

_FLOW_UNITS, _COUPLINGS = 16, 2
_FIRST_GATE = 2  # so that a new flow changes little
_FIRST_FACTOR_VARIANCE = 0.1


def gaussian_divergence(means: Tensor, deviations: Tensor, prior_variance: float) -> Tensor:
    """The summed KL divergence of independent Gaussians from a prior centred on 0."""
    ratios = deviations.square() / prior_variance
    return (ratios + means.square() / prior_variance - 1 - ratios.log()).sum() / 2


def noise_like(tensor: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(tensor.shape, generator=generator).to(tensor.device)


class Drawn(NamedTuple):
    weights: Tensor  # [inputs + 1, outputs]: the last row is the bias
    divergence: Tensor | float  # from the prior, if it was asked for


class GaussianLayer(nn.Module):
    FIRST_SPREAD = -3.0

    def __init__(self, inputs: int, outputs: int, prior_variance: float) -> None:
        super().__init__()
        self._prior_variance = prior_variance
        self.means = nn.Parameter(torch.cat([torch.randn(inputs, outputs) / inputs**0.5, torch.zeros(1, outputs)]))
        self.spreads = nn.Parameter(torch.full((inputs + 1, outputs), self.FIRST_SPREAD))

    @property
    def deviations(self) -> Tensor:
        return softplus(self.spreads)

    def typical(self) -> Tensor:
        """The weights without their noise."""
        return self.means

    def sample(self, generator: torch.Generator, is_scored: bool) -> Drawn:
        return self._around(self.means, generator, is_scored)

    def _around(self, means: Tensor, generator: torch.Generator, is_scored: bool) -> Drawn:
        deviations = self.deviations
        divergence = gaussian_divergence(means, deviations, self._prior_variance) if is_scored else 0
        return Drawn(means.addcmul(deviations, noise_like(means, generator)), divergence)


class Variational(QNetwork):
    """An episode keeps its noise while the posterior moves. Targets and saved policies have none."""

    is_small = True
    LAYER = GaussianLayer

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        sizes = [self.width, *self.hidden_sizes, spaces.action_count]
        self._layers = [self.LAYER(*shape, design.prior_variance) for shape in pairwise(sizes)]
        self.layers = nn.ModuleList(self._layers)

    def mean_values(self, obs: Observation) -> Tensor:
        weights = [layer.typical()[None] for layer in self._layers]
        return _apply(weights, self.features(obs)[None])[0]

    def trained_values(self, obs: Observation, generator: torch.Generator) -> tuple[Tensor, Tensor | float]:
        drawn = [layer.sample(generator, is_scored=True) for layer in self._layers]
        values = _apply([each.weights[None] for each in drawn], self.features(obs)[None])
        return values.transpose(0, 1), sum(each.divergence for each in drawn)

    def draw(self, rng: np.random.Generator) -> int:
        return int(rng.integers(2**63))

    def realise(self, draw: int) -> list[Tensor]:
        generator = torch.Generator().manual_seed(draw)
        return [layer.sample(generator, is_scored=False).weights for layer in self._layers]

    def measures(self) -> dict[str, float]:
        return {"sigma/all": fmean(float(layer.deviations.detach().mean()) for layer in self._layers)}

    def _exploring_scores(self, obs: Observation, noise: ExplorationNoise) -> Tensor:
        return _apply(noise.draws, self.features(obs)[:, None])[:, 0]


def _apply(weights: list[Tensor], features: Tensor) -> Tensor:
    """[samples, batch, inputs] -> [samples, batch, actions]"""
    return through([(each[:, :-1], each[:, -1:]) for each in weights], features)


def log_density(points: Tensor, means: Tensor, log_variances: Tensor) -> Tensor:
    """Of independent Gaussians, without the constant, which cancels in the bound."""
    return -((points - means).square() / log_variances.exp() + log_variances).sum() / 2


class Coupling(nn.Module):
    """Half of the numbers stay, and decide how the others are drawn towards new values (RealNVP)."""

    moves: Tensor

    def __init__(self, size: int, parity: int) -> None:
        super().__init__()
        self.register_buffer("moves", (torch.arange(size) % 2 == parity).float())
        self.hidden, self.out = nn.Linear(size, _FLOW_UNITS), nn.Linear(_FLOW_UNITS, 2 * size)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The new point, and the logarithm of the Jacobian's determinant."""
        towards, gates = self.out(self.hidden(points * (1 - self.moves)).tanh()).chunk(2)
        log_kept = self.moves * logsigmoid(gates + _FIRST_GATE)
        return towards.lerp(points, log_kept.exp()), log_kept.sum()


class Flow(nn.ModuleList):
    def __init__(self, size: int) -> None:
        super().__init__(Coupling(size, number % 2) for number in range(_COUPLINGS))

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        log_determinant = points.new_zeros(())
        for coupling in self:
            points, change = coupling(points)
            log_determinant = log_determinant + change
        return points, log_determinant


class FlowLayer(GaussianLayer):
    FIRST_SPREAD = -9.0

    def __init__(self, inputs: int, outputs: int, prior_variance: float) -> None:
        super().__init__(inputs, outputs, prior_variance)
        self.factor_means = nn.Parameter(2 * torch.randn(inputs) / inputs**0.5)  # at first the noise outweighs them
        self.factor_log_variances = nn.Parameter(torch.full((inputs,), math.log(_FIRST_FACTOR_VARIANCE)))
        self.flow, self.auxiliary_flow = Flow(inputs), Flow(inputs)
        self.auxiliary = nn.Parameter(torch.randn(3, inputs) / inputs**0.5)  # the paper's c, b₁ and b₂

    def typical(self) -> Tensor:
        return self._scaled(self.flow(self.factor_means)[0])

    def sample(self, generator: torch.Generator, is_scored: bool) -> Drawn:
        """The divergence is KL(q(W | z), prior) + log q(z) - log r(z | W), for the factors z."""
        start = self.factor_means + (self.factor_log_variances / 2).exp() * noise_like(self.factor_means, generator)
        factors, log_determinant = self.flow(start)
        weights, divergence = drawn = self._around(self._scaled(factors), generator, is_scored)
        if not is_scored:
            return drawn
        log_q = log_density(start, self.factor_means, self.factor_log_variances) - log_determinant
        return Drawn(weights, divergence + log_q - self._log_r(factors, weights[:-1]))

    def _scaled(self, factors: Tensor) -> Tensor:
        return self.means * pad(factors, (0, 1), value=1)[:, None]

    def _log_r(self, factors: Tensor, weights: Tensor) -> Tensor:
        reading, to_means, to_log_variances = self.auxiliary
        summary, (end, log_determinant) = (reading @ weights).tanh().mean(), self.auxiliary_flow(factors)
        return log_density(end, to_means * summary, to_log_variances * summary) + log_determinant  # type: ignore[no-any-return]


class MnfQNetwork(Variational):
    LAYER = FlowLayer
