"""Soft actor-critic (Haarnoja et al., 2018). With a `shift`, it explores as OAC does (Ciosek et al., 2019)."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from goexplore.agents.layers import Stack
from goexplore.agents.learners.base import ExtraLoss
from goexplore.agents.learners.off_policy import Batch, OffPolicyLearner
from goexplore.agents.networks import Array, Choice, Design, ExplorationNoise, Network, Spaces
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.settings import AgentSettings

_LOG_DEVIATIONS = (-10, 2)


def squash(means: Tensor, deviations: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Actions [batch, dimensions] and their log-densities [batch]."""
    raw = means + deviations * noise
    log_slopes = 2 * (math.log(2) - raw - softplus(-2 * raw))  # log(1 - tanh²), which stays finite
    return raw.tanh(), -((noise.square() + math.log(2 * math.pi)) / 2 + deviations.log() + log_slopes).sum(dim=1)


def upper_bound(values: Tensor, optimism: float) -> Tensor:
    """[batch, 2] -> [batch]: the critics' mean, and so many of their deviations."""
    return values.mean(dim=1) + optimism * (values[:, 0] - values[:, 1]).abs() / 2


def optimistic_shift(slopes: Tensor, deviations: Tensor, divergence: float) -> Tensor:
    """The move of a Gaussian's mean that gains most on these slopes, for that KL divergence (Ciosek et al., 2019)."""
    scaled = deviations * slopes
    return (
        math.sqrt(2 * divergence)
        * deviations
        * scaled
        / scaled.square().sum(dim=1, keepdim=True).sqrt().clamp(min=1e-12)
    )


class SacNetwork(Network):
    """Only the critics train a torso. The saved policy takes the mean action, as in the papers' evaluations."""

    is_small = True

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        units = [design.hidden_units] * 2
        self.actor = Stack(1, [self.width, *units, 2 * spaces.action_count])
        self.actor.weights[-1].data *= 0.01
        self.critics = Stack(2, [self.width + spaces.action_count, *units, 1])
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def gaussian(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Means and deviations, before the squashing."""
        means, log_deviations = self.actor(features.detach())[:, 0].chunk(2, dim=1)
        return means, log_deviations.clamp(*_LOG_DEVIATIONS).exp()

    def judge(self, features: Tensor, actions: Tensor, is_frozen: bool = False) -> Tensor:
        """[batch, 2]"""
        return self.critics(torch.cat([features, actions], dim=1), is_frozen)[..., 0]  # type: ignore[no-any-return]

    def forward(self, views: Tensor, last_actions: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(views, last_actions)
        actions = self.gaussian(features)[0].tanh()
        return actions, self.judge(features, actions).amin(dim=1, keepdim=True)

    def act(self, views: Tensor, last_actions: Tensor, temperature: float, rng: np.random.Generator) -> Array:
        return self.gaussian(self.features(views, last_actions))[0].tanh().numpy()

    def explore(self, views: Tensor, last_actions: Tensor, chance: ExplorationNoise) -> Choice:
        features, count, rng = self.features(views, last_actions), len(views), chance.rng
        means, deviations = self.gaussian(features)
        if self.design.shift:
            means = means + optimistic_shift(self._slopes(features, means), deviations, self.design.shift)
        own = np.tanh(rng.normal(means.numpy(), deviations.numpy()), dtype=np.float32)
        actions = np.where(rng.random((count, 1)) < chance.epsilon, self.spaces.random_actions(count, rng), own)
        return Choice(actions, np.zeros(count, np.float32), np.zeros((count, 1), np.float32))

    def imitate(self, views: Tensor, last_actions: Tensor, shown: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        actions, values = self(views, last_actions)
        return (actions - shown).square().sum(dim=1) / 2, values

    def measures(self) -> dict[str, float]:
        return {"policy/temperature": float(self.log_temperature.detach().exp())}

    def _slopes(self, features: Tensor, means: Tensor) -> Tensor:
        """Of the upper bound, with respect to the mean before it is squashed."""
        with torch.inference_mode(False), torch.enable_grad():
            means = means.clone().requires_grad_()
            bounds = upper_bound(self.judge(features.clone(), means.tanh()), self.design.optimism)
            return torch.autograd.grad(bounds.sum(), means)[0]


def soft_values(judged: Tensor, log_densities: Tensor, temperature: Tensor) -> Tensor:
    """The lower of two critics' values [batch, 2], and the worth of the action's surprise."""
    return judged.amin(dim=1) - temperature * log_densities


def temperature_loss(log_temperature: Tensor, log_densities: Tensor, dimensions: int) -> Tensor:
    """The temperature rises while the entropy is below -1 for each dimension."""
    return -log_temperature * (log_densities.detach().mean() - dimensions)


class SAC(OffPolicyLearner):
    network: SacNetwork
    target: SacNetwork

    def __init__(self, network: SacNetwork, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        # Three losses share one step. Clipping would let the critics' large errors slow the actor.
        self.descent = Optimizer(network, settings.learning_rate, largest_gradient=math.inf)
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
