"""Curiosity (Pathak et al., 2017): the error in predicting what an action leads to."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from goexplore.agents.bonuses.base import Bonus, Transitions, minibatches
from goexplore.agents.bonuses.inputs import FEATURES, Inputs, two_layers
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces

_FORWARD_SHARE = 0.2
_MINIBATCH = 64
_ACTION_LENGTH = FEATURES**0.5  # that of the features, beside which a bare one-hot action would go unnoticed


def surprise(predicted: Tensor, actual: Tensor) -> Tensor:
    """Half of the summed squared error, for each row."""
    return (predicted - actual).square().sum(dim=1) / 2


class _Curiosity(Bonus):
    optimizer: Optimizer

    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.inputs = Inputs(spaces)
        # Left to themselves the features grow, and the bonus with them.
        self.encoder = nn.Sequential(self.inputs.encoder(), nn.LayerNorm(FEATURES, elementwise_affine=False))

    def compute(self, transitions: Transitions) -> Tensor:
        return self._assess(*self._as_vectors(transitions))[0]

    def update(self, transitions: Transitions, generator: torch.Generator) -> None:
        before, actions, after = self._as_vectors(transitions)
        for rows in minibatches(len(after), generator, _MINIBATCH):
            self.optimizer.step(self._assess(before[rows], actions[rows], after[rows])[1])

    def _as_vectors(self, transitions: Transitions) -> tuple[Tensor, Tensor, Tensor]:
        spaces, actions = self.spaces, transitions.actions
        actions = actions.clamp(-1, 1) if spaces.is_continuous else one_hot(actions, spaces.action_count).float()
        return self.inputs(transitions.before), actions, self.inputs(transitions.after)

    def _assess(self, before: Tensor, actions: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """Each step's surprise, and the loss."""
        raise NotImplementedError


class ICM(_Curiosity):
    """The features are learnt only by telling the action, so they leave out what no action changes."""

    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.inverse_model = two_layers(2 * FEATURES, spaces.action_count)
        self.forward_model = two_layers(FEATURES + spaces.action_count, FEATURES)
        self.optimizer = Optimizer(self, settings.bonus_learning_rate)

    def _assess(self, before: Tensor, actions: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        now, then = self.encoder(torch.cat([before, after])).chunk(2)
        told = self.inverse_model(torch.cat([now, then], dim=1))
        inverse_loss = surprise(told, actions).mean() if self.spaces.is_continuous else cross_entropy(told, actions)
        surprises = surprise(
            self.forward_model(torch.cat([now.detach(), _ACTION_LENGTH * actions], dim=1)), then.detach()
        )
        return surprises, (1 - _FORWARD_SHARE) * inverse_loss + _FORWARD_SHARE * surprises.mean()


class PixelICM(_Curiosity):
    """The paper's control. It predicts the whole observation, noise and all."""

    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.forward_model = two_layers(FEATURES + spaces.action_count, self.inputs.size)
        self.optimizer = Optimizer(self, settings.bonus_learning_rate)

    def _assess(self, before: Tensor, actions: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        predicted = self.forward_model(torch.cat([self.encoder(before), _ACTION_LENGTH * actions], dim=1))
        surprises = surprise(predicted, after.flatten(1))
        return surprises, surprises.mean()
