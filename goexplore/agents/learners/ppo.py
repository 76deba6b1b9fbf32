"""Proximal policy optimisation (Schulman et al., 2017): its networks, its losses and its update."""

import math
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from goexplore.agents.learners.base import ImitationLoss, Learner, Metrics
from goexplore.agents.networks import MASKED_SCORE, Choice, ExplorationNoise, MlpNetwork, Network, masked, one_hot
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.settings import BONUS_DISCOUNT, AgentSettings, Design
from goexplore.agents.spaces import Array, Observation, RolloutBatch, Spaces, tree_map

_MAX_GRAD_NORM = 0.5
_LARGEST_MINIBATCH = 512


def sample(logits: Tensor, rng: np.random.Generator) -> Array:
    """From the last axis. Adding Gumbel noise and taking the largest is a draw from the softmax."""
    return np.argmax(logits.numpy() + rng.gumbel(size=logits.shape), axis=-1)  # type: ignore[no-any-return]


class ActorCritic(MlpNetwork):
    """For discrete actions. The scores are logits."""

    def forward(self, obs: Observation) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(self.features(obs)).relu()
        return masked(self.logits(hidden), obs.action_mask), self.value(hidden)

    def evaluate_actions(self, scores: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Their log-probabilities [batch], and the mean entropy. `torch.distributions` takes several times as long."""
        log_probs = scores.log_softmax(1)
        return log_probs.gather(1, actions[:, None])[:, 0], (log_probs.exp() * log_probs).sum() / -len(actions)

    def act(self, obs: Observation, temperature: float, rng: np.random.Generator) -> Array:
        logits, _ = self(obs)
        return sample(logits / temperature, rng) if temperature else logits.argmax(dim=1).numpy()

    def explore(self, obs: Observation, noise: ExplorationNoise) -> Choice:
        logits, values = self(obs)
        actions = sample(logits, noise.rng)
        return Choice(actions, logits.log_softmax(1).numpy()[np.arange(len(actions)), actions], values.numpy())

    def imitate(self, obs: Observation, actions: Tensor) -> tuple[Tensor, Tensor]:
        logits, values = self(obs)
        return cross_entropy(logits, actions, reduction="none"), values


class MultiHeadActorCritic(ActorCritic):
    """For actions of several parts. The scores are each part's logits in turn, and each part is drawn by itself."""

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        counts = torch.tensor(spaces.action_parts)
        self.is_choice = nn.Buffer(torch.arange(max(spaces.action_parts)) < counts[:, None], persistent=False)

    def evaluate_actions(self, scores: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = self._log_probs(scores)
        taken = (log_probs * one_hot(actions, self.spaces)).sum(dim=1)
        return taken, (log_probs.exp() * log_probs).sum() / -len(actions)

    def act(self, obs: Observation, temperature: float, rng: np.random.Generator) -> Array:
        logits = self._by_part(self(obs)[0])
        return self._joined(sample(logits / temperature, rng) if temperature else logits.argmax(dim=2).numpy())

    def explore(self, obs: Observation, noise: ExplorationNoise) -> Choice:
        scores, values = self(obs)
        actions = self._joined(sample(self._by_part(scores), noise.rng))
        log_probs, _ = self.evaluate_actions(scores, torch.from_numpy(actions))
        return Choice(actions, log_probs.numpy(), values.numpy())

    def imitate(self, obs: Observation, actions: Tensor) -> tuple[Tensor, Tensor]:
        scores, values = self(obs)
        return -(self._log_probs(scores) * actions).sum(dim=1), values

    def _by_part(self, scores: Tensor) -> Tensor:
        """[batch, parts, the most choices], in which those that a part lacks are masked."""
        padded = scores.new_full((len(scores), *self.is_choice.shape), MASKED_SCORE)
        return padded.masked_scatter(self.is_choice, scores)

    def _log_probs(self, scores: Tensor) -> Tensor:
        return self._by_part(scores).log_softmax(dim=2)[:, self.is_choice]

    def _joined(self, choices: Array) -> Array:
        return np.asarray(np.ravel_multi_index(tuple(choices.T), self.spaces.action_parts))


class GaussianActorCritic(ActorCritic):
    """The scores are the mean action. Its deviation is learnt, and is the same in every state."""

    def __init__(self, spaces: Spaces, design: Design) -> None:
        if design.noise_correlation:  # The last action would betray the noise, and the policy would learn to repeat it.
            spaces = spaces._replace(reads_last_action=False)
        super().__init__(spaces, design)
        self.log_deviation = nn.Parameter(torch.full((spaces.action_count,), design.log_std_init))
        self._last_noise: Array | None = None  # [envs, dimensions], while exploring

    def evaluate_actions(self, scores: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        dimensions = scores.shape[1]
        log_normaliser = self.log_deviation.sum() + dimensions * math.log(2 * math.pi) / 2
        squares = ((actions - scores) / self.log_deviation.exp()).square().sum(dim=1)
        return -0.5 * squares - log_normaliser, log_normaliser + dimensions / 2

    def act(self, obs: Observation, temperature: float, rng: np.random.Generator) -> Array:
        means, _ = self(obs)
        return self._around(means, temperature * rng.standard_normal(means.shape, np.float32)).clamp(-1, 1).numpy()

    def explore(self, obs: Observation, noise: ExplorationNoise) -> Choice:
        """The actions are not clipped here, as the update needs their density."""
        means, values = self(obs)
        drawn = noise.rng.standard_normal(means.shape, np.float32)
        correlation = self.design.noise_correlation
        if correlation and self._last_noise is not None:
            drawn = correlation * self._last_noise + math.sqrt(1 - correlation**2) * drawn
        self._last_noise = drawn
        actions = self._around(means, drawn)
        log_probs, _ = self.evaluate_actions(means, actions)
        return Choice(actions.numpy(), log_probs.numpy(), values.numpy())

    def imitate(self, obs: Observation, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Only the mean copies. A deviation that did would shrink to nothing, and exploring with it."""
        means, values = self(obs)
        return (means - actions).square().sum(dim=1) / 2, values

    def measures(self) -> dict[str, float]:
        return super().measures() | {"policy/deviation": self.log_deviation.exp().mean().item()}

    def _around(self, means: Tensor, noise: Array) -> Tensor:
        return means + self.log_deviation.exp() * torch.from_numpy(noise)


def gae(batch: RolloutBatch, settings: AgentSettings) -> Tensor:
    """Generalised advantage estimates, [steps, envs, heads].

    A normalised bonus never reaches zero, so with one head an agent would avoid ending an episode. A second head values
    that bonus alone. For it an episode's end is no loss, as the next episode has bonuses too.
    """
    rewards = (batch.rewards + batch.bonuses)[..., None]
    goes_on = ~batch.terminated[..., None]
    gammas = torch.tensor(settings.gamma)
    if settings.normalise_bonus:
        rewards = torch.stack([batch.rewards, batch.bonuses], dim=-1)
        goes_on = torch.cat([goes_on, torch.ones_like(goes_on)], dim=-1)
        gammas = torch.tensor([settings.gamma, BONUS_DISCOUNT])
    advantages = (rewards + gammas * goes_on * batch.next_values - batch.values).numpy()
    traces = (gammas * settings.gae_lambda * ~batch.dones[..., None]).numpy()
    for step in reversed(range(len(advantages) - 1)):
        advantages[step] += traces[step] * advantages[step + 1]
    return torch.from_numpy(advantages)


def clipped_loss(log_ratios: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    ratios = log_ratios.exp()
    return -torch.minimum(ratios * advantages, ratios.clamp(1 - clip_range, 1 + clip_range) * advantages).mean()


def policy_change(log_ratios: Tensor, clip_range: float) -> Metrics:
    """How far the policy is from the one that acted. The estimate of their KL divergence is never negative."""
    changes = log_ratios.expm1()
    return {"approx_kl": (changes - log_ratios).mean(), "clipfrac": (changes.abs() > clip_range).float().mean()}


def explained_variance(values: Tensor, returns: Tensor) -> Tensor:
    """1 for perfect values, and 0 for constant ones. It is not finite where all returns are equal."""
    return 1 - (returns - values).var(correction=0) / returns.var(correction=0)


class RolloutSamples(NamedTuple):
    obs: Observation
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor  # [batch, heads]


class PPO(Learner):
    network: ActorCritic

    def __init__(self, network: Network, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        momentum = 0.0 if settings.entry.is_a2c else 0.9
        self.optimizer = Optimizer(network, settings.learning_rate, _MAX_GRAD_NORM, momentum)

    def learn(self, batch: RolloutBatch, imitation: ImitationLoss, generator: torch.Generator) -> Metrics:
        """The metrics are means over the minibatches."""
        settings = self._settings
        self.network.redraw(torch.Generator().manual_seed(int(batch.noise_seeds[0, 0])))  # the policy that acted
        by_head = gae(batch._replace(rewards=batch.rewards / self.reward_unit), settings)
        returns = by_head + batch.values
        advantages = by_head.sum(dim=-1)
        if not settings.entry.is_a2c:
            advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        if not self.network.spaces.is_continuous:
            # An action that is almost always taken has a true advantage near 0. What is left is the critic's error,
            # which normalising blows up until it unlearns the action. The others still teach, whenever they are tried.
            advantages *= batch.log_probs <= math.log(settings.sure_probability)
        follows = torch.cat([torch.zeros_like(batch.dones[:1]), ~batch.dones[:-1]]) if settings.memory else None
        obs = batch.obs._replace(follows=follows)
        samples = RolloutSamples(obs, batch.actions, batch.log_probs, advantages, returns)
        samples = tree_map(lambda field: field.flatten(0, 1).to(self.network.device), samples)

        updates = [
            self._update(minibatch, imitation)
            for epoch in range(settings.n_epochs)
            for minibatch in self._minibatches(samples, batch.rewards.shape[1], epoch, generator)
        ]
        metrics, log_ratios = zip(*updates, strict=True)
        means = {name: torch.stack([each[name] for each in metrics]).detach().mean() for name in metrics[0]}
        means |= policy_change(torch.cat(log_ratios), settings.clip_range)
        return means | {"explained_variance": explained_variance(batch.values.sum(dim=-1), returns.sum(dim=-1))}

    def _minibatches(
        self, samples: RolloutSamples, envs: int, epoch: int, generator: torch.Generator
    ) -> Iterator[RolloutSamples]:
        """A memory learns from steps in their order. But those are alike, and all else learns far better from a mix.

        So only the last epoch keeps the order. In the others, each step has the state with which it was played.
        """
        settings = self._settings
        size = len(samples.actions)
        count = max(settings.num_minibatches, math.ceil(size / _LARGEST_MINIBATCH))
        if settings.memory and epoch == settings.n_epochs - 1:
            by_env = torch.arange(size).view(-1, envs).T
            chunks = [by_env[chosen].flatten() for chosen in torch.randperm(envs, generator=generator).chunk(count)]
        else:
            samples = samples._replace(obs=samples.obs._replace(follows=None))
            chunks = list(torch.randperm(size, generator=generator).chunk(count))
        return (tree_map(itemgetter(rows), samples) for rows in chunks)

    def _update(self, samples: RolloutSamples, imitation: ImitationLoss) -> tuple[Metrics, Tensor]:
        """Also returns the log-ratios from before the step."""
        settings = self._settings
        scores, values = self.network(samples.obs)
        log_probs, entropy = self.network.evaluate_actions(scores, samples.actions)
        log_ratios = log_probs - samples.log_probs
        policy_loss = clipped_loss(log_ratios, samples.advantages, settings.clip_range)
        value_loss = mse_loss(values, samples.returns, reduction="sum") / len(values)
        loss = policy_loss.add(value_loss, alpha=settings.vf_coef).sub(entropy, alpha=settings.ent_coef)
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return metrics | self._step(loss, imitation), log_ratios.detach()
