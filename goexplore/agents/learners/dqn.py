"""Double DQN (van Hasselt et al., 2016) with n-step returns: its networks, its loss and its update."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from goexplore.agents.learners.base import ImitationLoss, Metrics
from goexplore.agents.learners.off_policy import OffPolicyLearner, ReplaySamples
from goexplore.agents.networks import Choice, ExplorationNoise, MlpNetwork, Network, as_tensors, masked
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Array, Observation

_REFIT_BATCH = 512


def margin_losses(action_values: Tensor, is_right: Tensor, margin: float) -> Tensor:
    """Zero where a right action is worth more than every other by the margin (Hester et al., 2018)."""
    best_right = action_values.masked_fill(~is_right, -torch.inf).amax(dim=-1)
    return (action_values + margin * ~is_right).amax(dim=-1) - best_right


class QNetwork(Network):
    """DQN's update makes three passes, each of which gives action values [batch, members, actions]."""

    def mean_values(self, obs: Observation) -> Tensor:
        """[batch, actions]"""
        raise NotImplementedError

    def forward(self, obs: Observation) -> tuple[Tensor, Tensor]:
        scores = self.mean_values(obs)
        return scores, scores.amax(dim=1, keepdim=True)

    def sampled_values(self, obs: Observation, generator: torch.Generator) -> Tensor:
        """The target network's pass, and by default the other two. Noisy layers give each its own noise."""
        self.redraw(generator)
        return self(obs)[0][:, None]  # type: ignore[no-any-return]

    def choosing_values(self, obs: Observation, generator: torch.Generator) -> Tensor:
        return self.sampled_values(obs, generator)

    def trained_values(self, obs: Observation, generator: torch.Generator) -> tuple[Tensor, Tensor | float]:
        """With them, the posterior's divergence from its prior."""
        return self.sampled_values(obs, generator), 0

    def refit(self, examples: Iterable[tuple[ReplaySamples, Tensor]]) -> None:
        """Learn what gradients do not, from steps and their targets. They are made only if they are read."""

    def act(self, obs: Observation, temperature: float, rng: np.random.Generator) -> Array:
        return masked(self(obs)[0], obs.action_mask).argmax(dim=1).numpy()

    def explore(self, obs: Observation, noise: ExplorationNoise) -> Choice:
        count, scores = len(obs.frames), masked(self._exploring_scores(obs, noise), obs.action_mask).numpy()
        is_random = noise.rng.random(count) < noise.epsilon
        actions = np.where(
            is_random, self.spaces.random_actions(count, noise.rng, obs.action_mask), scores.argmax(axis=1)
        )
        return Choice(actions, np.zeros(count, np.float32), scores.max(axis=1, keepdims=True))

    def imitate(self, obs: Observation, actions: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        scores, values = self(obs)
        return margin_losses(masked(scores, obs.action_mask), actions > 0, margin), values

    def _exploring_scores(self, obs: Observation, noise: ExplorationNoise) -> Tensor:
        return self(obs)[0]  # type: ignore[no-any-return]


class MlpQNetwork(MlpNetwork, QNetwork):
    """For DQN without a posterior. Its `logits` layer gives action values, or with `dueling` advantages."""


def double_targets(returns: Tensor, discounts: Tensor, choosing: Tensor, valuing: Tensor) -> Tensor:
    """One network's action values [..., actions] choose the later action, and the other's value it."""
    return returns + discounts * valuing.gather(-1, choosing.argmax(dim=-1, keepdim=True)).squeeze(-1)


def masked_loss(values: Tensor, targets: Tensor, masks: Tensor) -> Tensor:
    """All are [batch, members]. Each member learns only from its own steps."""
    return (huber_loss(values, targets, reduction="none") * masks).mean(dim=0).sum()


def epsilon_at(steps: int, settings: AgentSettings) -> float:
    to_go = max(1 - steps / settings.epsilon_steps, 0) if settings.epsilon_steps else 0
    return settings.epsilon + (1 - settings.epsilon) * to_go


class DQN(OffPolicyLearner):
    network: QNetwork
    target: QNetwork

    def __init__(self, network: QNetwork, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.optimizer = Optimizer(network, settings.learning_rate)

    def epsilon(self, steps: int) -> float:
        return epsilon_at(steps, self._settings)

    def _update(self, imitation: ImitationLoss, generator: torch.Generator) -> Metrics:
        if self.optimizer.updates % self._settings.refit_period == 0:
            self.network.refit(self._examples(generator))
        if self.optimizer.updates % self._settings.target_period == 0:
            self.target.load_state_dict(self.network.state_dict())
        samples = self._sample(generator)
        targets = self._targets(samples, generator)
        values, divergence = self.network.trained_values(samples.obs, generator)
        taken = values.take_along_dim(samples.actions[:, None, None], dim=2).squeeze(2)
        td_loss = masked_loss(taken, targets, samples.masks)
        loss = td_loss + self._settings.kl_weight * divergence / len(self.replay)
        return {"td_loss": td_loss, "q_values": taken.mean()} | self._step(loss, imitation)

    @torch.no_grad()
    def _targets(self, samples: ReplaySamples, generator: torch.Generator) -> Tensor:
        """[batch, members]: each member bootstraps from its own target."""
        choosing = masked(self.network.choosing_values(samples.next_obs, generator), samples.next_obs.action_mask)
        valuing = self.target.sampled_values(samples.next_obs, generator)
        return double_targets(samples.returns[:, None], samples.discounts[:, None], choosing, valuing)

    def _examples(self, generator: torch.Generator) -> Iterator[tuple[ReplaySamples, Tensor]]:
        for samples in self.replay.distinct(self._settings.refit_size, _REFIT_BATCH, generator, self.reward_unit):
            samples = as_tensors(samples, self.network.device)
            yield samples, self._targets(samples, generator)
