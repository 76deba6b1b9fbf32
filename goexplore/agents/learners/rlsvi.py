"""Randomised least-squares value iteration (Osband et al., 2016), in its stationary form (Osband et al., 2019)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from goexplore.agents.learners.base import ImitationLoss, Learner, Metrics
from goexplore.agents.learners.off_policy import MOST_BYTES
from goexplore.agents.learners.plans import LinearPlans, Tally
from goexplore.agents.posteriors.regression import covariance_root
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import RolloutBatch

_BYTES_A_FEATURE = 32  # of a remembered step, with the float64 copies that planning makes


class Steps(NamedTuple):
    """Different steps, each taken `counts` times. All are float64, but for the actions."""

    features: Tensor  # [steps, features]
    actions: Tensor
    next_features: Tensor  # zeros after a terminal step
    counts: Tensor
    rewards: Tensor  # summed
    next_action_masks: Tensor | None = None  # bool [steps, actions]


def plan(steps: Steps, action_count: int, settings: AgentSettings, generator: torch.Generator) -> Tensor:
    """Weights [1 + members, features, actions]. The first are unperturbed. Each backs up its own values."""
    is_used = steps.features.any(dim=0)  # of the others, nothing is known beyond the prior
    shape = action_count, len(is_used), settings.members
    weights = settings.prior_variance**0.5 * torch.randn(shape, generator=generator, dtype=torch.float64)
    weights = pad(weights, (1, 0))
    from_unused = steps.next_features[:, ~is_used] @ weights[:, ~is_used]  # [actions, steps, plans]
    if steps.next_action_masks is not None:
        from_unused = from_unused.masked_fill(~steps.next_action_masks.T[..., None], -torch.inf)

    taken = [steps.actions == action for action in range(action_count)]
    fits = [
        _regression(steps.features[rows][:, is_used], steps.counts[rows], priors[is_used, 1:], settings, generator)
        for rows, priors in zip(taken, weights, strict=True)
    ]
    fitted, next_features = torch.zeros_like(weights[:, is_used]), steps.next_features[:, is_used]
    for _ in range(settings.horizon):
        later = (next_features @ fitted + from_unused).amax(dim=0)
        sums = steps.rewards[:, None] + settings.gamma * steps.counts[:, None] * later
        before, fitted = (
            fitted,
            torch.stack([gain @ sums[rows] + noise for rows, (gain, noise) in zip(taken, fits, strict=True)]),
        )
        if fitted.allclose(before):
            break
    weights[:, is_used] = fitted
    return weights.permute(2, 1, 0)


def _regression(
    features: Tensor, counts: Tensor, priors: Tensor, settings: AgentSettings, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The matrix from steps' summed targets to the posterior's mean, and how far each plan lies from that mean."""
    root = covariance_root(features.T * counts @ features, settings.prior_variance, settings.noise_variance)
    gain = root @ (root.T @ features.T) / settings.noise_variance
    if settings.perturb == "parameters":
        offsets = root @ torch.randn(priors.shape, generator=generator, dtype=torch.float64)
    else:  # every reward gets noise, and the fit is drawn towards a sample of the prior
        noise = torch.randn(len(counts), settings.members, generator=generator, dtype=torch.float64)
        offsets = gain @ (noise * (counts[:, None] * settings.noise_variance).sqrt())
        offsets += root @ (root.T @ priors) / settings.prior_variance
    return gain, pad(offsets, (1, 0))


class RLSVI(Learner):
    network: LinearPlans

    def __init__(self, network: LinearPlans, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.tally = Tally(min(settings.buffer_size, MOST_BYTES // (_BYTES_A_FEATURE * network.width)))

    def learn(
        self, batch: RolloutBatch, bonuses: Tensor, imitation: ImitationLoss, generator: torch.Generator
    ) -> Metrics:
        network = self.network
        parts = [batch.obs.frames[:, :, -1], batch.actions[..., None], batch.next_frames * ~batch.terminated[..., None]]
        parts += [batch.next_action_masks] if network.spaces.has_masks else []
        self.tally.add(torch.cat(parts, dim=2).flatten(0, 1), batch.rewards.flatten(), bonuses.flatten())
        rows, counts, rewards = self.tally.read(self.reward_unit)
        features, actions, next_features, masks = rows.double().tensor_split(
            [network.width, network.width + 1, 2 * network.width + 1], dim=1
        )
        steps = Steps(
            features, actions[:, 0].long(), next_features, counts, rewards, masks > 0 if masks.numel() else None
        )
        weights = plan(steps, network.spaces.action_count, self._settings, generator).float()
        network.best.copy_(weights[0])
        network.exploring.copy_(weights[1:])
        return {"q_values": (features.float() @ weights[0]).amax(dim=1).mean()}
