"""A bonus that pays for a cell once. Try: goexplore train goexplore/Maze-1-v0 --set bonus=first_visit.py:FirstVisit"""

import torch

from goexplore.agents.bonuses.base import Transitions
from goexplore.agents.bonuses.count import Count


class FirstVisit(Count):
    def visit(self, transitions: Transitions, generator: torch.Generator) -> torch.Tensor:
        return super().visit(transitions, generator) == 1
