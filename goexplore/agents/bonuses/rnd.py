"""Random network distillation (Burda et al., 2019): the error in predicting a frozen random network."""

import torch
from torch import Tensor, nn

from goexplore.agents.bonuses.base import Bonus, Transitions, minibatches
from goexplore.agents.bonuses.inputs import FEATURES, Inputs, two_layers
from goexplore.agents.normalization import RunningMeanStd
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces

_OUTPUTS = 128
_MOST_DEVIATIONS = 5


class RND(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.inputs = Inputs(spaces)
        self.moments = RunningMeanStd(self.inputs.shape)
        self.target = nn.Sequential(self.inputs.encoder(), nn.Linear(FEATURES, _OUTPUTS)).requires_grad_(False)
        self.predictor = nn.Sequential(self.inputs.encoder(), two_layers(FEATURES, _OUTPUTS))
        self.optimizer = Optimizer(self.predictor, settings.bonus_learning_rate)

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
