"""Bonuses that pay a network's error in prediction, which is large where it has had little data."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from goexplore.agents.bonuses.base import FEATURES, LEARNING_RATE, Bonus, Inputs, Transitions, minibatches, two_layers
from goexplore.agents.networks import one_hot
from goexplore.agents.normalization import RunningMeanStd
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces

_RND_OUTPUTS = 128
_MOST_DEVIATIONS = 5

_FORWARD_SHARE = 0.2
_ICM_MINIBATCH = 64
_ACTION_LENGTH = FEATURES**0.5  # that of the features, beside which a bare one-hot action would go unnoticed


class RND(Bonus):
    """Random network distillation (Burda et al., 2019) predicts a frozen random network."""

    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.inputs = Inputs(spaces)
        self.moments = RunningMeanStd(self.inputs.shape)
        self.target = nn.Sequential(self.inputs.encoder(), nn.Linear(FEATURES, _RND_OUTPUTS)).requires_grad_(False)
        self.predictor = nn.Sequential(self.inputs.encoder(), two_layers(FEATURES, _RND_OUTPUTS))
        self.optimizer = Optimizer(self.predictor, LEARNING_RATE)

    def compute(self, transitions: Transitions) -> Tensor:
        seen = self.inputs(transitions.after)
        if not self.moments.count:  # in place of the paper's random steps before training
            self.moments.add(seen)
        return self._errors(seen)

    def update(self, transitions: Transitions, generator: torch.Generator) -> None:
        seen = self.inputs(transitions.after)
        self.moments.add(seen)
        for rows in minibatches(len(seen), generator):
            self.optimizer.step(self._errors(seen[rows]).mean())

    def _errors(self, seen: Tensor) -> Tensor:
        # The floor keeps rounding errors in a constant input from counting as deviations.
        deviations = (seen - self.moments.mean) / self.moments.deviation.clamp(min=1e-3)
        standard = deviations.clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return (self.predictor(standard) - self.target(standard)).square().mean(dim=1)  # type: ignore[no-any-return]


def surprise(predicted: Tensor, actual: Tensor) -> Tensor:
    """Half of the summed squared error, for each row."""
    return (predicted - actual).square().sum(dim=1) / 2


class ICM(Bonus):
    """Curiosity (Pathak et al., 2017) predicts the features that an action leads to.

    The features are learnt only by telling the action, so they leave out what no action changes.
    """

    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.inputs = Inputs(spaces)
        # Left to themselves the features grow, and the bonus with them.
        self.encoder = nn.Sequential(self.inputs.encoder(), nn.LayerNorm(FEATURES, elementwise_affine=False))
        self._add_models(spaces.action_count)
        self.optimizer = Optimizer(self, LEARNING_RATE)

    def compute(self, transitions: Transitions) -> Tensor:
        return self._assess(*self._as_vectors(transitions))[0]

    def update(self, transitions: Transitions, generator: torch.Generator) -> None:
        before, actions, after = self._as_vectors(transitions)
        for rows in minibatches(len(after), generator, _ICM_MINIBATCH):
            self.optimizer.step(self._assess(before[rows], actions[rows], after[rows])[1])

    def _as_vectors(self, transitions: Transitions) -> tuple[Tensor, Tensor, Tensor]:
        before, actions, after, _ = transitions
        spaces = self.spaces
        actions = actions.clamp(-1, 1) if spaces.is_continuous else one_hot(actions, spaces)
        return self.inputs(before), actions, self.inputs(after)

    def _predict(self, features: Tensor, actions: Tensor) -> Tensor:
        return self.forward_model(torch.cat([features, _ACTION_LENGTH * actions], dim=1))  # type: ignore[no-any-return]

    def _add_models(self, action_count: int) -> None:
        self.inverse_model = two_layers(2 * FEATURES, action_count)
        self.forward_model = two_layers(FEATURES + action_count, FEATURES)

    def _assess(self, before: Tensor, actions: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """Each step's surprise, and the loss."""
        now, then = self.encoder(torch.cat([before, after])).chunk(2)
        told = self.inverse_model(torch.cat([now, then], dim=1))
        inverse_loss = surprise(told, actions).mean() if self.spaces.is_continuous else cross_entropy(told, actions)
        surprises = surprise(self._predict(now.detach(), actions), then.detach())
        return surprises, (1 - _FORWARD_SHARE) * inverse_loss + _FORWARD_SHARE * surprises.mean()


class PixelICM(ICM):
    """The paper's control. It predicts the whole observation, noise and all."""

    def _add_models(self, action_count: int) -> None:
        self.forward_model = two_layers(FEATURES + action_count, self.inputs.size)

    def _assess(self, before: Tensor, actions: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        surprises = surprise(self._predict(self.encoder(before), actions), after.flatten(1))
        return surprises, surprises.mean()
