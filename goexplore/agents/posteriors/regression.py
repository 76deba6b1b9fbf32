"""Bayesian DQN (Azizzadenesheli et al., 2018): Bayesian linear regression on the last layer, for each action."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from goexplore.agents.covariance import covariance_root
from goexplore.agents.greedy import Greedy
from goexplore.agents.networks import Array, Chance, Design, Spaces
from goexplore.agents.replay import Batch
from goexplore.agents.stacks import Stack


class Regression(Greedy):
    """Gradients train the features, through the posterior's mean. Only `refit` changes the posterior."""

    is_small = True
    roots: Tensor  # of the covariances, [actions, units, units]

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        actions, units = spaces.action_count, design.hidden_units
        self.layers = Stack(1, [self.width, *self.hidden_sizes])
        self.means = nn.Parameter(torch.randn(actions, units) / units**0.5, requires_grad=False)
        self.register_buffer("roots", design.prior_variance**0.5 * torch.eye(units).repeat(actions, 1, 1))

    def last_layer(self, views: Tensor, last_actions: Tensor) -> Tensor:
        """[batch, units]"""
        return self.layers(self.features(views, last_actions))[:, 0].relu()  # type: ignore[no-any-return]

    def mean_values(self, views: Tensor, last_actions: Tensor) -> Tensor:
        return self.last_layer(views, last_actions) @ self.means.T

    def choosing_values(self, views: Tensor, last_actions: Tensor, generator: torch.Generator) -> Tensor:
        weights = self._weights(torch.randn(self.means.shape, generator=generator))
        return (self.last_layer(views, last_actions) @ weights.T)[:, None]

    @torch.no_grad()
    def refit(self, examples: Iterable[tuple[Batch, Tensor]]) -> None:
        """From scratch, as the features have drifted. The sums are on the CPU, as not every device has float64."""
        design = self.design
        grams, moments = (torch.zeros(each.shape, dtype=torch.float64) for each in (self.roots, self.means))
        for batch, targets in examples:
            rows = self.last_layer(batch.views, batch.last_actions).cpu().double()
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

    def _exploring_scores(self, views: Tensor, last_actions: Tensor, chance: Chance) -> Tensor:
        [weights] = chance.draws
        return (weights @ self.last_layer(views, last_actions)[..., None])[..., 0]
