"""A bonus that pays for a cell once.

Try: goexplore train goexplore/Maze-1-v0 --set bonus=examples/first_visit.py:FirstVisit
"""

import torch

from goexplore.agents.bonuses.base import Transitions
from goexplore.agents.bonuses.count import Count


class FirstVisit(Count):
    def compute(self, transitions: Transitions) -> torch.Tensor:
        return super().compute(transitions) == 1
