"""Exact counts: a cell's nth visit pays 1/√n (Strehl and Littman, 2008)."""

from collections import Counter
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from goexplore.agents.bonuses.base import Bonus, Transitions
from goexplore.agents.optimizer import State
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces


class Counts(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self._visits: Counter[int] = Counter()

    def __getitem__(self, key: int) -> int:
        return self._visits[key]

    def add(self, keys: Iterable[int]) -> None:
        self._visits.update(keys)

    def get_extra_state(self) -> State:
        return {"visits": torch.tensor(list(self._visits.items()), dtype=torch.int64)}

    def set_extra_state(self, state: State) -> None:
        self._visits = Counter(dict(state["visits"].tolist()))


class Count(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.counts = Counts()

    def compute(self, transitions: Transitions) -> Tensor:
        in_batch, counts = Counter[int](), []
        for cell in transitions.cells.tolist():
            in_batch[cell] += 1
            counts.append(self.counts[cell] + in_batch[cell])
        return torch.tensor(counts).rsqrt()

    def update(self, transitions: Transitions, generator: torch.Generator) -> None:
        self.counts.add(transitions.cells.tolist())
