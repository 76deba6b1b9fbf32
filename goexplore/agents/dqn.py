"""Double DQN (van Hasselt et al., 2016) with n-step returns."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from goexplore.agents.descent import Descent
from goexplore.agents.greedy import Greedy
from goexplore.agents.learners import ExtraLoss
from goexplore.agents.replay import Batch
from goexplore.agents.replaying import Replaying
from goexplore.agents.settings import AgentSettings

_REFIT_BATCH = 512


def double_targets(returns: Tensor, discounts: Tensor, choosing: Tensor, valuing: Tensor) -> Tensor:
    """One network's action values [..., actions] choose the later action, and the other's value it."""
    return returns + discounts * valuing.gather(-1, choosing.argmax(dim=-1, keepdim=True)).squeeze(-1)


def masked_loss(values: Tensor, targets: Tensor, masks: Tensor) -> Tensor:
    """All are [batch, members]. Each member learns only from its own steps."""
    return (huber_loss(values, targets, reduction="none") * masks).mean(dim=0).sum()


def epsilon_at(steps: int, settings: AgentSettings) -> float:
    to_go = max(1 - steps / settings.epsilon_steps, 0) if settings.epsilon_steps else 0
    return settings.epsilon + (1 - settings.epsilon) * to_go


class DQN(Replaying):
    network: Greedy
    target: Greedy

    def __init__(self, network: Greedy, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.descent = Descent(network, settings.learning_rate)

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
