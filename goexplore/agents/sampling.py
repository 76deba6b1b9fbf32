"""PPO's networks, whose scores give a distribution over actions."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal
from torch.nn.functional import cross_entropy

from goexplore.agents.networks import Array, Chance, Choice, Design, Spaces
from goexplore.agents.plain import Plain

_FIRST_LOG_DEVIATION = -0.5  # one action in ten is then clipped


def sample(logits: Tensor, rng: np.random.Generator) -> Array:
    """One action for each row. Adding Gumbel noise and taking the largest is a draw from the softmax."""
    return np.asarray((logits.numpy() + rng.gumbel(size=logits.shape)).argmax(axis=1), np.int64)


class Sampling(Plain):
    def distribution(self, scores: Tensor) -> Distribution:
        raise NotImplementedError


class Softmax(Sampling):
    def distribution(self, scores: Tensor) -> Distribution:
        return Categorical(logits=scores, validate_args=False)

    def act(self, views: Tensor, last_actions: Tensor, temperature: float, rng: np.random.Generator) -> Array:
        logits, _ = self(views, last_actions)
        return sample(logits / temperature, rng) if temperature else logits.argmax(dim=1).numpy()

    def explore(self, views: Tensor, last_actions: Tensor, chance: Chance) -> Choice:
        logits, values = self(views, last_actions)
        actions = sample(logits, chance.rng)
        return Choice(actions, logits.log_softmax(1).numpy()[range(len(views)), actions], values.numpy())

    def imitate(self, views: Tensor, last_actions: Tensor, shown: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        logits, values = self(views, last_actions)
        return cross_entropy(logits, shown, reduction="none"), values


class Gaussian(Sampling):
    """The scores are the mean action. Its deviation is learnt, and is the same in every state."""

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        self.log_deviation = nn.Parameter(torch.full((spaces.action_count,), _FIRST_LOG_DEVIATION))

    def distribution(self, scores: Tensor) -> Distribution:
        return Independent(Normal(scores, self.log_deviation.exp(), validate_args=False), 1, validate_args=False)

    def act(self, views: Tensor, last_actions: Tensor, temperature: float, rng: np.random.Generator) -> Array:
        return self._around(self(views, last_actions)[0], temperature, rng).clamp(-1, 1).numpy()

    def explore(self, views: Tensor, last_actions: Tensor, chance: Chance) -> Choice:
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
