"""Double DQN (van Hasselt et al., 2016) with n-step returns: its networks, its loss and its update."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from goexplore.agents.learners.base import ImitationLoss, Metrics
from goexplore.agents.learners.off_policy import OffPolicyLearner, ReplaySamples
from goexplore.agents.networks import Choice, ExplorationNoise, MlpNetwork, Network, as_tensors, masked
from goexplore.agents.spaces import Array, Observation

_MARGIN = 0.1  # In imitation, a demonstrated action should be worth the most by this much.
_REFIT_STEPS, _REFIT_BATCH = 10_000, 512


def margin_losses(action_values: Tensor, is_right: Tensor, margin: float) -> Tensor:
    """Zero where a right action is worth more than every other by the margin (Hester et al., 2018)."""
    best_right = action_values.masked_fill(~is_right, -torch.inf).amax(dim=-1)
    return (action_values + margin * ~is_right).amax(dim=-1) - best_right


class QNetwork(Network):
    """Its passes give action values [batch, members, actions]. Only an ensemble has more than one member."""

    def q_values(self, obs: Observation) -> Tensor:
        """Those of the saved policy."""
        raise NotImplementedError

    def forward(self, obs: Observation) -> tuple[Tensor, Tensor]:
        scores = self.q_values(obs).mean(dim=1)
        return scores, scores.amax(dim=1, keepdim=True)

    def sampled_values(self, obs: Observation, generator: torch.Generator) -> Tensor:
        """The target network's pass, and by default the update's other two. Noisy layers give each its own noise."""
        self.redraw(generator)
        return self.q_values(obs)

    def choosing_values(self, obs: Observation, generator: torch.Generator) -> Tensor:
        return self.sampled_values(obs, generator)

    def trained_values(self, obs: Observation, generator: torch.Generator) -> tuple[Tensor, Tensor | float]:
        """With them, the posterior's divergence from its prior."""
        return self.sampled_values(obs, generator), 0

    def refit(self, examples: Iterable[tuple[ReplaySamples, Tensor]]) -> None:
        """Learn what gradients do not, from steps and their targets. They are made only if they are read."""

    def act(self, obs: Observation, temperature: float, rng: np.random.Generator) -> Array:
        return masked(self.q_values(obs)[:, 0], obs.action_mask).argmax(dim=1).numpy()

    def explore(self, obs: Observation, noise: ExplorationNoise) -> Choice:
        scores = masked(self._exploring_scores(obs, noise), obs.action_mask)
        return self._or_at_random(scores.numpy().argmax(axis=1), obs, noise)

    def imitate(self, obs: Observation, actions: Tensor) -> tuple[Tensor, Tensor]:
        values = self.q_values(obs)
        losses = margin_losses(masked(values, obs.action_mask), actions[:, None] > 0, _MARGIN)
        return losses.sum(dim=1), values.mean(dim=1).amax(dim=1, keepdim=True)

    def _exploring_scores(self, obs: Observation, noise: ExplorationNoise) -> Tensor:
        """[batch, actions]"""
        return self.q_values(obs)[:, 0]


def duel(values: Tensor, advantages: Tensor) -> Tensor:
    """Action values, from a state's value [batch, 1] and advantages [batch, actions] (Wang et al., 2016)."""
    return values + advantages - advantages.mean(dim=1, keepdim=True)


class MlpQNetwork(MlpNetwork, QNetwork):
    """For DQN without a posterior. Its `logits` layer gives action values, or in a dueling network advantages."""

    def q_values(self, obs: Observation) -> Tensor:
        hidden = self.hidden(self.features(obs)).relu()
        scores: Tensor = self.logits(hidden)
        return (duel(self.value(hidden), scores) if self.design.entry.dueling else scores)[:, None]


def double_targets(returns: Tensor, discounts: Tensor, choosing: Tensor, valuing: Tensor) -> Tensor:
    """One network's action values [..., actions] choose the later action, and the other's value it."""
    return returns + discounts * valuing.gather(-1, choosing.argmax(dim=-1, keepdim=True)).squeeze(-1)


def masked_loss(values: Tensor, targets: Tensor, masks: Tensor) -> Tensor:
    """All are [batch, members]. Each member learns only from its own steps."""
    return (huber_loss(values, targets, reduction="none") * masks).mean(dim=0).sum()


class DQN(OffPolicyLearner):
    network: QNetwork
    target: QNetwork

    def epsilon(self, steps: int) -> float:
        settings = self._settings
        to_go = 1 - steps / settings.epsilon_steps if steps < settings.epsilon_steps else 0
        return settings.epsilon + (1 - settings.epsilon) * to_go

    def _update(self, imitation: ImitationLoss, generator: torch.Generator) -> Metrics:
        settings = self._settings
        if self.optimizer.updates % settings.refit_period == 0:
            self.network.refit(self._examples(generator))
        if self.optimizer.updates % settings.target_period == 0:
            self.target.load_state_dict(self.network.state_dict())
        samples = self._sample(generator)
        targets = self._targets(samples, generator)
        values, divergence = self.network.trained_values(samples.obs, generator)
        taken = values.take_along_dim(samples.actions[:, None, None], dim=2).squeeze(2)
        td_loss = masked_loss(taken, targets, samples.masks)
        loss = td_loss + settings.kl_weight * divergence / len(self.replay)
        return {"td_loss": td_loss, "q_values": taken.mean()} | self._step(loss, imitation)

    @torch.no_grad()
    def _targets(self, samples: ReplaySamples, generator: torch.Generator) -> Tensor:
        """[batch, members]: each member bootstraps from its own target."""
        choosing = masked(self.network.choosing_values(samples.next_obs, generator), samples.next_obs.action_mask)
        valuing = self.target.sampled_values(samples.next_obs, generator)
        return double_targets(samples.returns[:, None], samples.discounts[:, None], choosing, valuing)

    def _examples(self, generator: torch.Generator) -> Iterable[tuple[ReplaySamples, Tensor]]:
        """No step comes twice."""
        for steps in torch.randperm(len(self.replay), generator=generator)[:_REFIT_STEPS].split(_REFIT_BATCH):
            samples = as_tensors(self.replay.read(steps, self.reward_unit), self.network.device)
            yield samples, self._targets(samples, generator)
