"""What an agent needs from a bonus."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from goexplore.agents.networks import Spaces
from goexplore.agents.settings import AgentSettings

_MINIBATCH = 256


class Transitions(NamedTuple):
    """Every field is [steps, ...], oldest first. No step spans a reset or a restore."""

    before: Tensor  # glances
    actions: Tensor
    after: Tensor
    cells: Tensor


class Bonus(nn.Module):
    """Whatever is in its `state_dict` is saved. It runs on the CPU, and only in training."""

    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__()
        self.spaces, self.settings = spaces, settings

    def visit(self, transitions: Transitions, generator: torch.Generator) -> Tensor:
        """How new each step is, [steps]. The bonus learns from them too, so they are less new next time."""
        raise NotImplementedError


def minibatches(steps: int, generator: torch.Generator, size: int = _MINIBATCH) -> Iterator[Tensor]:
    yield from torch.randperm(steps, generator=generator).chunk(-(-steps // size))
