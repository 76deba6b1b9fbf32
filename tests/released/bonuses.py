"""Bonuses as they were written for release 1. Never change them."""

import torch

from goexplore.agents.bonuses.base import Bonus, Transitions, minibatches
from goexplore.agents.bonuses.count import Count
from goexplore.agents.networks import Spaces
from goexplore.agents.settings import AgentSettings


class FirstVisit(Count):
    def visit(self, transitions: Transitions, generator: torch.Generator) -> torch.Tensor:
        return super().visit(transitions, generator) == 1


class FromSettings(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.register_buffer("seen", torch.zeros(spaces.view_shape[1:]))

    def visit(self, transitions: Transitions, generator: torch.Generator) -> torch.Tensor:
        for rows in minibatches(len(transitions.actions), generator):
            self.seen += (transitions.after[rows] - transitions.before[rows]).abs().sum(dim=0)
        return torch.full(transitions.cells.shape, self.settings.discount * self.spaces.action_count)
