"""Pseudo-counts from a small PixelCNN (Ostrovski et al., 2017)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from goexplore.agents.bonuses.base import Bonus, Transitions, minibatches
from goexplore.agents.bonuses.inputs import LEVELS, SIDE, grey_levels
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces

_CHANNELS, _KERNEL = 8, 7
_PLACE_SPEED = 2000  # how much faster a pixel's own bias learns than the weights that all pixels share
_FRAMES_AN_UPDATE = 16
_GAIN_SCALE = 0.1


def decayed_bonus(gains: Tensor, updates: int) -> Tensor:
    """1/√N, where N = 1/(e^(c·gain/√updates) - 1). A network's gains would not fade by themselves.

    N is at least 1, as the first gains are so large that no value would recover from their bonuses.
    """
    return (_GAIN_SCALE * gains / math.sqrt(updates)).expm1().clamp(0, 1).sqrt()


class Density(nn.Module):
    """Predicts each pixel from its place and from the pixels above it and to its left."""

    earlier: Tensor

    def __init__(self) -> None:
        super().__init__()
        is_earlier = torch.arange(_KERNEL**2) < _KERNEL**2 // 2
        self.register_buffer("earlier", is_earlier.view(_KERNEL, _KERNEL))
        self.context = nn.Conv2d(1, _CHANNELS, _KERNEL)
        self.places = nn.Parameter(torch.zeros(LEVELS, SIDE, SIDE))
        self.output = nn.Conv2d(_CHANNELS, LEVELS, 1, bias=False)

    def forward(self, levels: Tensor) -> Tensor:
        """[batch, 42, 42] -> the log-probability of each level at each pixel, [batch, levels, 42, 42]"""
        pixels = levels[:, None] / (LEVELS / 2)
        context = conv2d(pixels, self.context.weight * self.earlier, self.context.bias, padding=_KERNEL // 2)
        logits: Tensor = self.output(context.relu()) + _PLACE_SPEED * self.places
        return logits.log_softmax(dim=1)

    def log_probabilities(self, levels: Tensor) -> Tensor:
        return self.forward(levels).gather(1, levels[:, None]).sum(dim=(1, 2, 3))


class PixelCNN(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.density = Density()
        # With momentum, most of a frame's gain would be the doing of earlier frames.
        self.optimizer = Optimizer(self, settings.bonus_learning_rate, momentum=0.0)

    def visit(self, transitions: Transitions, generator: torch.Generator) -> Tensor:
        levels = grey_levels(transitions.after)
        bonuses = torch.zeros(len(levels))
        for rows in minibatches(len(levels), generator, _FRAMES_AN_UPDATE):
            before = self.density.log_probabilities(levels[rows])
            self.optimizer.step(-before.mean())
            with torch.no_grad():
                gains = self.density.log_probabilities(levels[rows]) - before
            bonuses[rows] = decayed_bonus(gains, self.optimizer.updates)
        return bonuses
