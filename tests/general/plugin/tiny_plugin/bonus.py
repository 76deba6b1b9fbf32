import torch

from goexplore.agents.bonuses.base import Bonus


class Constant(Bonus):
    def visit(self, transitions, generator):
        return torch.ones(len(transitions.actions))
