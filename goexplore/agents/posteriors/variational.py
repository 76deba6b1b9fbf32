"""BBQ (Lipton et al., 2018): Bayes by backprop, with an independent Gaussian for each weight."""

from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from goexplore.agents.layers import through
from goexplore.agents.learners.dqn import QNetwork
from goexplore.agents.networks import Design, ExplorationNoise, Spaces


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

    def mean_values(self, views: Tensor, last_actions: Tensor) -> Tensor:
        weights = [layer.typical()[None] for layer in self._layers]
        return _apply(weights, self.features(views, last_actions)[None])[0]

    def trained_values(
        self, views: Tensor, last_actions: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor | float]:
        drawn = [layer.sample(generator, is_scored=True) for layer in self._layers]
        values = _apply([each.weights[None] for each in drawn], self.features(views, last_actions)[None])
        return values.transpose(0, 1), sum(each.divergence for each in drawn)

    def draw(self, rng: np.random.Generator) -> int:
        return int(rng.integers(2**63))

    def realise(self, draw: int) -> list[Tensor]:
        generator = torch.Generator().manual_seed(draw)
        return [layer.sample(generator, is_scored=False).weights for layer in self._layers]

    def measures(self) -> dict[str, float]:
        return {"sigma/all": fmean(float(layer.deviations.detach().mean()) for layer in self._layers)}

    def _exploring_scores(self, views: Tensor, last_actions: Tensor, chance: ExplorationNoise) -> Tensor:
        return _apply(chance.draws, self.features(views, last_actions)[:, None])[:, 0]


def _apply(weights: list[Tensor], features: Tensor) -> Tensor:
    """[samples, batch, inputs] -> [samples, batch, actions]"""
    return through([(each[:, :-1], each[:, -1:]) for each in weights], features)
