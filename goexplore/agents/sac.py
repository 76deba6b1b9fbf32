"""Soft actor-critic, with a temperature that tunes itself (Haarnoja et al., 2018)."""

import math

import torch
from torch import Tensor

from goexplore.agents.descent import Descent
from goexplore.agents.learners import ExtraLoss
from goexplore.agents.replay import Batch
from goexplore.agents.replaying import Replaying
from goexplore.agents.settings import AgentSettings
from goexplore.agents.squashed import Squashed, squash


def soft_values(judged: Tensor, log_densities: Tensor, temperature: Tensor) -> Tensor:
    """The lower of two critics' values [batch, 2], and the worth of the action's surprise."""
    return judged.amin(dim=1) - temperature * log_densities


def temperature_loss(log_temperature: Tensor, log_densities: Tensor, dimensions: int) -> Tensor:
    """The temperature rises while the entropy is below -1 for each dimension."""
    return -log_temperature * (log_densities.detach().mean() - dimensions)


class SAC(Replaying):
    network: Squashed
    target: Squashed

    def __init__(self, network: Squashed, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        # Three losses share one step. Clipping would let the critics' large errors slow the actor.
        self.descent = Descent(network, settings.learning_rate, largest_gradient=math.inf)
        self._lagging, self._leading = (
            [weights.data for weights in each.parameters()] for each in (self.target, network)
        )

    def epsilon(self, steps: int) -> float:
        return float(steps < self._settings.random_steps)

    def _update(self, extra_loss: ExtraLoss, generator: torch.Generator) -> None:
        self.descent.step(self._loss(self._sample(generator), generator) + extra_loss())
        torch._foreach_lerp_(self._lagging, self._leading, self._settings.target_share)

    def _loss(self, batch: Batch, generator: torch.Generator) -> Tensor:
        network, temperature = self.network, self.network.log_temperature.detach().exp()
        later_noise, noise = torch.randn(2, *batch.actions.shape, generator=generator).to(network.device)
        with torch.no_grad():
            later = batch.later_views, batch.later_last_actions
            actions, log_densities = squash(*network.gaussian(network.features(*later)), later_noise)
            judged = self.target.judge(self.target.features(*later), actions)
            targets = batch.returns + batch.discounts * soft_values(judged, log_densities, temperature)

        features = network.features(batch.views, batch.last_actions)
        critic_loss = (network.judge(features, batch.actions) - targets[:, None]).square().mean()
        actions, log_densities = squash(*network.gaussian(features), noise)
        judged = network.judge(features.detach(), actions, is_frozen=True)
        actor_loss = -soft_values(judged, log_densities, temperature).mean()
        return critic_loss + actor_loss + temperature_loss(network.log_temperature, log_densities, actions.shape[1])
