"""Networks whose scores are action values, and which take the best action."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from goexplore.agents.networks import Array, Chance, Choice, Network
from goexplore.agents.replay import Batch


def margin_losses(action_values: Tensor, is_right: Tensor, margin: float) -> Tensor:
    """Zero where a right action is worth more than every other by the margin (Hester et al., 2018)."""
    best_right = action_values.masked_fill(~is_right, -torch.inf).amax(dim=-1)
    return (action_values + margin * ~is_right).amax(dim=-1) - best_right


class Greedy(Network):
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

    def explore(self, views: Tensor, last_actions: Tensor, chance: Chance) -> Choice:
        count, scores = len(views), self._exploring_scores(views, last_actions, chance).numpy()
        is_random = chance.rng.random(count) < chance.epsilon
        actions = np.where(is_random, self.spaces.random_actions(count, chance.rng), scores.argmax(axis=1))
        return Choice(actions, np.zeros(count, np.float32), scores.max(axis=1, keepdims=True))

    def imitate(self, views: Tensor, last_actions: Tensor, shown: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        scores, values = self(views, last_actions)
        return margin_losses(scores, shown > 0, margin), values

    def _exploring_scores(self, views: Tensor, last_actions: Tensor, chance: Chance) -> Tensor:
        scores: Tensor = self(views, last_actions)[0]
        self.redraw(chance.noise)
        return scores
