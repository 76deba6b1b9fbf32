"""Bayesian DQN (Azizzadenesheli et al., 2018): Bayesian linear regression on the last layer, for each action."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from goexplore.agents.layers import Stack
from goexplore.agents.learners.dqn import QNetwork
from goexplore.agents.learners.off_policy import ReplaySamples
from goexplore.agents.networks import Design, ExplorationNoise
from goexplore.agents.spaces import Array, Observation, Spaces
from goexplore.errors import GoExploreError


class Regression(QNetwork):
    """Gradients train the features, through the posterior's mean. Only `refit` changes the posterior."""

    is_small = True
    roots: Tensor  # of the covariances, [actions, units, units]

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        actions, units = spaces.action_count, design.hidden_units
        self.layers = Stack(1, [self.width, *self.hidden_sizes])
        self.means = nn.Parameter(torch.randn(actions, units) / units**0.5, requires_grad=False)
        self.register_buffer("roots", design.prior_variance**0.5 * torch.eye(units).repeat(actions, 1, 1))

    def last_layer(self, obs: Observation) -> Tensor:
        """[batch, units]"""
        return self.layers(self.features(obs))[:, 0].relu()  # type: ignore[no-any-return]

    def mean_values(self, obs: Observation) -> Tensor:
        return self.last_layer(obs) @ self.means.T

    def choosing_values(self, obs: Observation, generator: torch.Generator) -> Tensor:
        weights = self._weights(torch.randn(self.means.shape, generator=generator))
        return (self.last_layer(obs) @ weights.T)[:, None]

    @torch.no_grad()
    def refit(self, examples: Iterable[tuple[ReplaySamples, Tensor]]) -> None:
        """From scratch, as the features have drifted. The sums are on the CPU, as not every device has float64."""
        design = self.design
        grams, moments = (torch.zeros(each.shape, dtype=torch.float64) for each in (self.roots, self.means))
        for batch, targets in examples:
            rows = self.last_layer(batch.obs).cpu().double()
            by_action = one_hot(batch.actions.cpu(), len(self.means)).T[:, None] * rows.T  # [actions, units, batch]
            grams += by_action @ rows
            moments += by_action @ targets[:, 0].cpu().double()
        roots = covariance_root(grams, design.prior_variance, design.noise_variance)
        means = (roots @ (roots.mT @ moments[..., None]))[..., 0] / design.noise_variance
        self.means.copy_(means.float())
        self.roots.copy_(roots.float())

    def draw(self, rng: np.random.Generator) -> Array:
        return rng.standard_normal(tuple(self.means.shape), np.float32)

    def realise(self, draw: Array) -> list[Tensor]:
        return [self._weights(torch.from_numpy(draw))]

    def _weights(self, noise: Tensor) -> Tensor:
        return self.means + (self.roots @ noise.to(self.device)[..., None])[..., 0]

    def _exploring_scores(self, obs: Observation, noise: ExplorationNoise) -> Tensor:
        [weights] = noise.draws
        return (weights @ self.last_layer(obs)[..., None])[..., 0]


def covariance_root(gram: Tensor, prior_variance: float, noise_variance: float) -> Tensor:
    """From ΦᵀΦ, float64 [..., features, features], an R for which RRᵀ is (ΦᵀΦ / noise + I / prior)⁻¹."""
    identity = torch.eye(gram.shape[-1], dtype=torch.float64)
    lower, failures = torch.linalg.cholesky_ex(gram / noise_variance + identity / prior_variance)
    if failures.any() and gram.isfinite().all():  # otherwise training has diverged, which the agent reports
        raise GoExploreError(
            "The regression's prior is lost in rounding errors. "
            "Start again with a lower prior_variance or a higher noise_variance."
        )
    return torch.linalg.solve_triangular(lower.mT, identity, upper=True)  # type: ignore[no-any-return]
