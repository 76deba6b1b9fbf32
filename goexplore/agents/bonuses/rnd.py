"""Random network distillation (Burda et al., 2019): the error in predicting a frozen random network."""

import torch
from torch import Tensor, nn

from goexplore.agents.bonuses.base import Bonus, Transitions, minibatches
from goexplore.agents.bonuses.inputs import FEATURES, Inputs, two_layers
from goexplore.agents.networks import Spaces
from goexplore.agents.normalization import RunningMeanStd
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.settings import AgentSettings

_OUTPUTS = 128
_MOST_DEVIATIONS = 5


class RND(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.inputs = Inputs(spaces)
        self.moments = RunningMeanStd(self.inputs.shape)
        self.target = nn.Sequential(self.inputs.encoder(), nn.Linear(FEATURES, _OUTPUTS)).requires_grad_(False)
        self.predictor = nn.Sequential(self.inputs.encoder(), two_layers(FEATURES, _OUTPUTS))
        self.descent = Optimizer(self.predictor, settings.bonus_learning_rate)

    def visit(self, transitions: Transitions, generator: torch.Generator) -> Tensor:
        seen = self.inputs(transitions.after)
        self.moments.add(seen)
        # The floor keeps rounding errors in a constant input from counting as deviations.
        deviations = (seen - self.moments.mean) / self.moments.deviation.clamp(min=1e-3)
        standard = deviations.clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        errors = torch.zeros(len(seen))
        for rows in minibatches(len(seen), generator):
            error = (self.predictor(standard[rows]) - self.target(standard[rows])).square().mean(dim=1)
            self.descent.step(error.mean())
            errors[rows] = error.detach()
        return errors
