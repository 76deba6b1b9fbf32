"""Proximal policy optimisation (Schulman et al., 2017)."""

import math

import torch
from torch import Tensor

from goexplore.agents.descent import Descent
from goexplore.agents.experience import Round
from goexplore.agents.learners import ExtraLoss, Learner
from goexplore.agents.networks import Network
from goexplore.agents.sampling import Sampling
from goexplore.agents.settings import AgentSettings

_LARGEST_GRADIENT = 0.5
_LARGEST_MINIBATCH = 512


def advantages(played: Round, bonuses: Tensor, settings: AgentSettings) -> Tensor:
    """Generalised advantage estimates, [steps, games, heads].

    A second head values the bonus alone. For it an episode's end is no loss, as the next episode has bonuses too.
    """
    experience, estimates, _ = played
    rewards, goes_on = (experience.rewards + bonuses)[..., None], ~experience.terminals[..., None]
    if settings.two_heads:
        rewards = torch.stack([experience.rewards, bonuses], dim=-1)
        goes_on = torch.cat([goes_on, torch.ones_like(goes_on)], dim=-1)
    discounts = torch.tensor([settings.discount, settings.bonus_discount][: settings.value_heads])
    errors = (rewards + discounts * goes_on * estimates.next_values - estimates.values).numpy()
    traces = (discounts * settings.gae_lambda * ~experience.ends[..., None]).numpy()
    for step in reversed(range(len(errors) - 1)):
        errors[step] += traces[step] * errors[step + 1]
    return torch.from_numpy(errors)


def clipped_loss(log_ratios: Tensor, advantage: Tensor, clip: float) -> Tensor:
    ratios = log_ratios.exp()
    return -torch.minimum(ratios * advantage, ratios.clamp(1 - clip, 1 + clip) * advantage).mean()


class PPO(Learner):
    network: Sampling

    def __init__(self, network: Network, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.descent = Descent(network, settings.learning_rate, _LARGEST_GRADIENT)

    def learn(self, played: Round, bonuses: Tensor, extra_loss: ExtraLoss, generator: torch.Generator) -> None:
        settings, (experience, estimates, noise_seed) = self._settings, played
        self.network.redraw(torch.Generator().manual_seed(noise_seed))  # the policy that played
        by_head = advantages(played, bonuses, settings)
        advantage, returns = by_head.sum(dim=-1), by_head + estimates.values
        advantage = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
        columns = [*experience[:3], estimates.log_probabilities, advantage, returns]
        columns = [column.flatten(0, 1).to(self.network.device) for column in columns]
        minibatches = max(settings.minibatches, math.ceil(advantage.numel() / _LARGEST_MINIBATCH))
        for _ in range(settings.epochs):
            for rows in torch.randperm(len(columns[0]), generator=generator).chunk(minibatches):
                self.descent.step(self._loss(*(column[rows] for column in columns)) + extra_loss())

    def _loss(
        self,
        views: Tensor,
        last_actions: Tensor,
        actions: Tensor,
        log_probabilities: Tensor,
        advantage: Tensor,
        returns: Tensor,
    ) -> Tensor:
        scores, values = self.network(views, last_actions)
        policy = self.network.distribution(scores)
        loss = clipped_loss(policy.log_prob(actions) - log_probabilities, advantage, self._settings.clip)
        loss += self._settings.value_weight * (values - returns).square().sum(dim=1).mean()
        return loss - self._settings.entropy_weight * policy.entropy().mean()
