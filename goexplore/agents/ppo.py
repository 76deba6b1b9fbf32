"""Proximal policy optimisation (Schulman et al., 2017)."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.distributions import Categorical

from goexplore.agents.networks import ActorCritic

_LARGEST_GRADIENT = 0.5
_LARGEST_MINIBATCH = 512


class Experience(NamedTuple):
    """Every field is [steps, games, ...]."""

    views: Tensor
    last_actions: Tensor
    actions: Tensor
    log_probabilities: Tensor
    values: Tensor
    rewards: Tensor
    next_values: Tensor  # of the state that the step led to: 0 if nothing follows it
    ends: Tensor  # the next step belongs to another episode


class Hyperparameters(Protocol):
    @property
    def learning_rate(self) -> float: ...
    @property
    def discount(self) -> float: ...
    @property
    def gae_lambda(self) -> float: ...
    @property
    def clip(self) -> float: ...
    @property
    def entropy_weight(self) -> float: ...
    @property
    def value_weight(self) -> float: ...
    @property
    def epochs(self) -> int: ...
    @property
    def minibatches(self) -> int: ...


def advantages(experience: Experience, discount: float, gae_lambda: float) -> Tensor:
    """Generalised advantage estimates, [steps, games]."""
    estimates = experience.rewards + discount * experience.next_values - experience.values
    for step in reversed(range(len(estimates) - 1)):
        estimates[step] += discount * gae_lambda * ~experience.ends[step] * estimates[step + 1]
    return estimates


def clipped_loss(log_ratios: Tensor, advantage: Tensor, clip: float) -> Tensor:
    ratios = log_ratios.exp()
    return -torch.minimum(ratios * advantage, ratios.clamp(1 - clip, 1 + clip) * advantage).mean()


class PPO:
    def __init__(self, network: ActorCritic, settings: Hyperparameters) -> None:
        self.network, self._settings = network, settings
        self.optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, eps=1e-5, fused=True)

    def learn(self, experience: Experience, extra_loss: Callable[[], Tensor], generator: torch.Generator) -> None:
        settings, device = self._settings, self.network.value.weight.device
        advantage = advantages(experience, settings.discount, settings.gae_lambda)
        returns = advantage + experience.values
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        columns = [column.flatten(0, 1).to(device) for column in (*experience[:4], advantage, returns)]
        minibatches = max(settings.minibatches, math.ceil(advantage.numel() / _LARGEST_MINIBATCH))
        for _ in range(settings.epochs):
            for rows in torch.randperm(len(columns[0]), generator=generator).chunk(minibatches):
                self.descend(self._loss(*(column[rows] for column in columns)) + extra_loss())

    def descend(self, loss: Tensor) -> None:
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), _LARGEST_GRADIENT)
        self.optimiser.step()

    def _loss(
        self,
        views: Tensor,
        last_actions: Tensor,
        actions: Tensor,
        log_probabilities: Tensor,
        advantage: Tensor,
        returns: Tensor,
    ) -> Tensor:
        logits, values = self.network(views, last_actions)
        policy = Categorical(logits=logits, validate_args=False)
        loss = clipped_loss(policy.log_prob(actions) - log_probabilities, advantage, self._settings.clip)
        loss += self._settings.value_weight * (values - returns).square().mean()
        return loss - self._settings.entropy_weight * policy.entropy().mean()  # type: ignore[no-any-return]
