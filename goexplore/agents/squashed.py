"""SAC's network: a Gaussian squashed by tanh, and two critics. With a `shift`, it explores as OAC does."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from goexplore.agents.networks import Array, Chance, Choice, Design, Network, Spaces
from goexplore.agents.stacks import Stack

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


class Squashed(Network):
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

    def explore(self, views: Tensor, last_actions: Tensor, chance: Chance) -> Choice:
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
