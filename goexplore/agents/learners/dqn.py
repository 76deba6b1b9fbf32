"""Double DQN (van Hasselt et al., 2016) with n-step returns: its networks, its loss and its update."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from goexplore.agents.learners.base import ExtraLoss
from goexplore.agents.learners.off_policy import Batch, OffPolicyLearner
from goexplore.agents.networks import Array, Choice, ExplorationNoise, MlpNetwork, Network
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.settings import AgentSettings

_REFIT_BATCH = 512


def margin_losses(action_values: Tensor, is_right: Tensor, margin: float) -> Tensor:
    """Zero where a right action is worth more than every other by the margin (Hester et al., 2018)."""
    best_right = action_values.masked_fill(~is_right, -torch.inf).amax(dim=-1)
    return (action_values + margin * ~is_right).amax(dim=-1) - best_right


class QNetwork(Network):
    """DQN's update makes three passes, each of which gives action values [batch, members, actions]."""

    def mean_values(self, views: Tensor, last_actions: Tensor) -> Tensor:
        """[batch, actions]"""
        raise NotImplementedError

    def forward(self, views: Tensor, last_actions: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.mean_values(views, last_actions)
        return scores, scores.amax(dim=1, keepdim=True)

    def sampled_values(self, views: Tensor, last_actions: Tensor, generator: torch.Generator) -> Tensor:
        """The target network's pass, and by default the other two. Noisy layers give each its own noise."""
        self.redraw(generator)
        return self(views, last_actions)[0][:, None]  # type: ignore[no-any-return]

    def choosing_values(self, views: Tensor, last_actions: Tensor, generator: torch.Generator) -> Tensor:
        return self.sampled_values(views, last_actions, generator)

    def trained_values(
        self, views: Tensor, last_actions: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor | float]:
        """With them, the posterior's divergence from its prior."""
        return self.sampled_values(views, last_actions, generator), 0

    def refit(self, examples: Iterable[tuple[Batch, Tensor]]) -> None:
        """Learn what gradients do not, from steps and their targets. They are made only if they are read."""

    def act(self, views: Tensor, last_actions: Tensor, temperature: float, rng: np.random.Generator) -> Array:
        return self(views, last_actions)[0].argmax(dim=1).numpy()  # type: ignore[no-any-return]

    def explore(self, views: Tensor, last_actions: Tensor, chance: ExplorationNoise) -> Choice:
        count, scores = len(views), self._exploring_scores(views, last_actions, chance).numpy()
        is_random = chance.rng.random(count) < chance.epsilon
        actions = np.where(is_random, self.spaces.random_actions(count, chance.rng), scores.argmax(axis=1))
        return Choice(actions, np.zeros(count, np.float32), scores.max(axis=1, keepdims=True))

    def imitate(self, views: Tensor, last_actions: Tensor, shown: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        scores, values = self(views, last_actions)
        return margin_losses(scores, shown > 0, margin), values

    def _exploring_scores(self, views: Tensor, last_actions: Tensor, chance: ExplorationNoise) -> Tensor:
        scores: Tensor = self(views, last_actions)[0]
        self.redraw(chance.noise)
        return scores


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
        self.descent = Optimizer(network, settings.learning_rate)

    def epsilon(self, steps: int) -> float:
        return epsilon_at(steps, self._settings)

    def _update(self, extra_loss: ExtraLoss, generator: torch.Generator) -> None:
        if self.descent.updates % self._settings.refit_period == 0:
            self.network.refit(self._examples(generator))
        if self.descent.updates % self._settings.target_period == 0:
            self.target.load_state_dict(self.network.state_dict())
        self.descent.step(self._loss(self._sample(generator), generator) + extra_loss())

    def _examples(self, generator: torch.Generator) -> Iterator[tuple[Batch, Tensor]]:
        for batch in self.replay.distinct(self._settings.refit_size, _REFIT_BATCH, generator):
            batch = batch.to(self.network.device)
            yield batch, self._targets(batch, generator)

    @torch.no_grad()
    def _targets(self, batch: Batch, generator: torch.Generator) -> Tensor:
        """[batch, members]: each member bootstraps from its own target."""
        later = batch.later_views, batch.later_last_actions, generator
        choosing, valuing = self.network.choosing_values(*later), self.target.sampled_values(*later)
        return double_targets(batch.returns[:, None], batch.discounts[:, None], choosing, valuing)

    def _loss(self, batch: Batch, generator: torch.Generator) -> Tensor:
        targets = self._targets(batch, generator)
        values, divergence = self.network.trained_values(batch.views, batch.last_actions, generator)
        taken = values.take_along_dim(batch.actions[:, None, None], dim=2).squeeze(2)
        loss = masked_loss(taken, targets, batch.masks)
        return loss + self._settings.kl_weight * divergence / len(self.replay)
