"""Exact counts: a cell's nth visit pays 1/√n (Strehl and Littman, 2008)."""

from collections import Counter
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from goexplore.agents.bonuses.base import Bonus, Transitions
from goexplore.agents.networks import Spaces
from goexplore.agents.optimizer import State
from goexplore.agents.settings import AgentSettings


class Counts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self._visits: Counter[int] = Counter()

    def visit(self, keys: Iterable[int]) -> Tensor:
        counts = []
        for key in keys:
            self._visits[key] += 1
            counts.append(self._visits[key])
        return torch.tensor(counts).rsqrt()

    def get_extra_state(self) -> State:
        return {"visits": torch.tensor(list(self._visits.items()), dtype=torch.int64)}

    def set_extra_state(self, state: State) -> None:
        self._visits = Counter(dict(state["visits"].tolist()))


class Count(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.counts = Counts()

    def visit(self, transitions: Transitions, generator: torch.Generator) -> Tensor:
        return self.counts.visit(transitions.cells.tolist())
