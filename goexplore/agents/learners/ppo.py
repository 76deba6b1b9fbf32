"""Proximal policy optimisation (Schulman et al., 2017): its networks, its losses and its update."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal
from torch.nn.functional import cross_entropy

from goexplore.agents.learners.base import ExtraLoss, Learner
from goexplore.agents.networks import Array, Choice, Design, ExplorationNoise, MlpNetwork, Network, Spaces
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.rollout import RolloutBatch
from goexplore.agents.settings import AgentSettings

_FIRST_LOG_DEVIATION = -0.5  # one action in ten is then clipped

_LARGEST_GRADIENT = 0.5
_LARGEST_MINIBATCH = 512


def sample(logits: Tensor, rng: np.random.Generator) -> Array:
    """One action for each row. Adding Gumbel noise and taking the largest is a draw from the softmax."""
    return np.asarray((logits.numpy() + rng.gumbel(size=logits.shape)).argmax(axis=1), np.int64)


class ActorCritic(MlpNetwork):
    def distribution(self, scores: Tensor) -> Distribution:
        raise NotImplementedError


class CategoricalActorCritic(ActorCritic):
    def distribution(self, scores: Tensor) -> Distribution:
        return Categorical(logits=scores, validate_args=False)

    def act(self, views: Tensor, last_actions: Tensor, temperature: float, rng: np.random.Generator) -> Array:
        logits, _ = self(views, last_actions)
        return sample(logits / temperature, rng) if temperature else logits.argmax(dim=1).numpy()

    def explore(self, views: Tensor, last_actions: Tensor, chance: ExplorationNoise) -> Choice:
        logits, values = self(views, last_actions)
        actions = sample(logits, chance.rng)
        return Choice(actions, logits.log_softmax(1).numpy()[range(len(views)), actions], values.numpy())

    def imitate(self, views: Tensor, last_actions: Tensor, shown: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        logits, values = self(views, last_actions)
        return cross_entropy(logits, shown, reduction="none"), values


class GaussianActorCritic(ActorCritic):
    """The scores are the mean action. Its deviation is learnt, and is the same in every state."""

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        self.log_deviation = nn.Parameter(torch.full((spaces.action_count,), _FIRST_LOG_DEVIATION))

    def distribution(self, scores: Tensor) -> Distribution:
        return Independent(Normal(scores, self.log_deviation.exp(), validate_args=False), 1, validate_args=False)

    def act(self, views: Tensor, last_actions: Tensor, temperature: float, rng: np.random.Generator) -> Array:
        return self._around(self(views, last_actions)[0], temperature, rng).clamp(-1, 1).numpy()

    def explore(self, views: Tensor, last_actions: Tensor, chance: ExplorationNoise) -> Choice:
        """The actions are not clipped here, as the update needs their density."""
        means, values = self(views, last_actions)
        actions = self._around(means, 1, chance.rng)
        return Choice(actions.numpy(), self.distribution(means).log_prob(actions).numpy(), values.numpy())

    def imitate(self, views: Tensor, last_actions: Tensor, shown: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        """Only the mean copies. A deviation that did would shrink to nothing, and exploring with it."""
        means, values = self(views, last_actions)
        return ((means - shown) / self.log_deviation.detach().exp()).square().sum(dim=1) / 2, values

    def measures(self) -> dict[str, float]:
        return super().measures() | {"policy/deviation": float(self.log_deviation.detach().exp().mean())}

    def _around(self, means: Tensor, temperature: float, rng: np.random.Generator) -> Tensor:
        noise = torch.from_numpy(rng.standard_normal(tuple(means.shape), np.float32))
        return means + temperature * self.log_deviation.exp() * noise


def advantages(played: RolloutBatch, bonuses: Tensor, settings: AgentSettings) -> Tensor:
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
    network: ActorCritic

    def __init__(self, network: Network, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.descent = Optimizer(network, settings.learning_rate, _LARGEST_GRADIENT)

    def learn(self, played: RolloutBatch, bonuses: Tensor, extra_loss: ExtraLoss, generator: torch.Generator) -> None:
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
