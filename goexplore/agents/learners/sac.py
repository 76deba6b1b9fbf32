"""Soft actor-critic (Haarnoja et al., 2018). With a shift, it explores as OAC does (Ciosek et al., 2019)."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from goexplore.agents.layers import Stack
from goexplore.agents.learners.base import ImitationLoss, Metrics
from goexplore.agents.learners.off_policy import OffPolicyLearner
from goexplore.agents.networks import Choice, ExplorationNoise, Network
from goexplore.agents.settings import AgentSettings, Design
from goexplore.agents.spaces import Array, Observation, Spaces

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
    return math.sqrt(2 * divergence) * deviations * normalize(deviations * slopes)


class SacNetwork(Network):
    """Only the critics train a torso. The saved policy takes the mean action, as in the papers' evaluations."""

    is_small = True

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        units = [design.hidden_units] * 2
        self.actor = Stack(1, [self.width, *units, 2 * spaces.action_count])
        self.actor.weights[-1].data *= 0.01
        self.critics = Stack(2, [self.width + spaces.action_count, *units, 1])
        self.log_temperature = nn.Parameter(torch.tensor(math.log(design.alpha_init)))

    def gaussian(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Means and deviations, before the squashing."""
        means, log_deviations = self.actor(features.detach())[:, 0].chunk(2, dim=1)
        return means, log_deviations.clamp(*_LOG_DEVIATIONS).exp()

    def q_values(self, features: Tensor, actions: Tensor, is_frozen: bool = False) -> Tensor:
        """[batch, 2]"""
        return self.critics(torch.cat([features, actions], dim=1), is_frozen)[..., 0]  # type: ignore[no-any-return]

    def forward(self, obs: Observation) -> tuple[Tensor, Tensor]:
        features = self.features(obs)
        actions = self.gaussian(features)[0].tanh()
        return actions, self.q_values(features, actions).amin(dim=1, keepdim=True)

    def act(self, obs: Observation, temperature: float, rng: np.random.Generator) -> Array:
        return self.gaussian(self.features(obs))[0].tanh().numpy()

    def explore(self, obs: Observation, noise: ExplorationNoise) -> Choice:
        features = self.features(obs)
        means, deviations = self.gaussian(features)
        if shift := self.design.entry.shift:
            means = means + optimistic_shift(self._slopes(features, means), deviations, shift)
        actions = np.tanh(noise.rng.normal(means.numpy(), deviations.numpy()), dtype=np.float32)
        return self._or_at_random(actions, obs, noise)

    def imitate(self, obs: Observation, actions: Tensor) -> tuple[Tensor, Tensor]:
        means, values = self(obs)
        return (means - actions).square().sum(dim=1) / 2, values

    def measures(self) -> dict[str, float]:
        return {"policy/temperature": self.log_temperature.exp().item()}

    def _slopes(self, features: Tensor, means: Tensor) -> Tensor:
        """Of the upper bound, with respect to the mean before it is squashed."""
        with torch.inference_mode(False), torch.enable_grad():
            means = means.clone().requires_grad_()
            bounds = upper_bound(self.q_values(features.clone(), means.tanh()), self.design.optimism)
            return torch.autograd.grad(bounds.sum(), means)[0]


def soft_values(q_values: Tensor, log_probs: Tensor, temperature: Tensor) -> Tensor:
    """The lower of two critics' values [batch, 2], and the worth of the action's surprise."""
    return q_values.amin(dim=1) - temperature * log_probs


def temperature_loss(log_temperature: Tensor, log_probs: Tensor, dimensions: int) -> Tensor:
    """The temperature rises while the entropy is below -1 for each dimension."""
    return -log_temperature * (log_probs.detach().mean() - dimensions)


class SAC(OffPolicyLearner):
    network: SacNetwork
    target: SacNetwork
    # Three losses share one step. Clipping would let the critics' large errors slow the actor.
    MAX_GRAD_NORM = math.inf

    def __init__(self, network: SacNetwork, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self._weights = [weights.data for weights in network.parameters()]
        self._target_weights: list[Tensor] = list(self.target.parameters())

    def epsilon(self, steps: int) -> float:
        return float(steps < self._settings.epsilon_steps)

    def rescale_temperature(self, factor: float) -> None:
        """When the unit of reward changes, entropy keeps its worth in points, or it would outweigh a new prize."""
        self.network.log_temperature.data += math.log(factor)

    def _update(self, imitation: ImitationLoss, generator: torch.Generator) -> Metrics:
        network = self.network
        samples = self._sample(generator)
        alpha = network.log_temperature.detach().exp()
        next_noise, noise = torch.randn(2, *samples.actions.shape, generator=generator).to(network.device)
        with torch.no_grad():
            actions, log_probs = squash(*network.gaussian(network.features(samples.next_obs)), next_noise)
            next_q = self.target.q_values(self.target.features(samples.next_obs), actions)
            targets = samples.returns + samples.discounts * soft_values(next_q, log_probs, alpha)

        features = network.features(samples.obs)
        q = network.q_values(features, samples.actions)
        td_loss = (q - targets[:, None]).square().mean()
        actions, log_probs = squash(*network.gaussian(features), noise)
        actor_loss = -soft_values(network.q_values(features.detach(), actions, is_frozen=True), log_probs, alpha).mean()
        alpha_loss = temperature_loss(network.log_temperature, log_probs, actions.shape[1])
        metrics = self._step(td_loss + actor_loss + alpha_loss, imitation)
        torch._foreach_lerp_(self._target_weights, self._weights, self._settings.tau)
        losses = {"td_loss": td_loss, "actor_loss": actor_loss, "alpha_loss": alpha_loss}
        return metrics | losses | {"q_values": q.mean(), "entropy": -log_probs.mean()}
