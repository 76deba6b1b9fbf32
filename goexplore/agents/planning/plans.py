"""What a planner hands to its players: action values that are linear in an observation, or looked up by it."""

import numpy as np
import torch
from torch import Tensor, nn

from archive.errors import GoExploreError
from goexplore.agents.greedy import Greedy
from goexplore.agents.networks import Array, Chance, Design, Spaces
from goexplore.hashing import number_for

END = 0  # the state after a terminal step. Its row, which is all zeros, also serves an unknown observation.


class Plans(Greedy):
    """An episode takes one of the exploring plans and keeps it to its end. The saved policy follows `best`."""

    is_small = True

    def __init__(self, spaces: Spaces, design: Design, rows: int) -> None:
        super().__init__(spaces, design)
        self.best = nn.Parameter(torch.zeros(rows, spaces.action_count), requires_grad=False)
        self.exploring = nn.Parameter(torch.zeros(design.members, *self.best.shape), requires_grad=False)

    def draw(self, rng: np.random.Generator) -> Array:
        return self.exploring[int(rng.integers(len(self.exploring)))].numpy().copy()

    def realise(self, draw: Array) -> list[Tensor]:
        return [torch.from_numpy(draw)]

    def mean_values(self, views: Tensor, last_actions: Tensor) -> Tensor:
        return self._read(self.best.expand(len(views), -1, -1), views[:, -1])

    def _exploring_scores(self, views: Tensor, last_actions: Tensor, chance: Chance) -> Tensor:
        """Ties are settled by chance, as every action ties where nothing is known."""
        values = self._read(chance.draws[0], views[:, -1])
        lots = torch.from_numpy(chance.rng.random(tuple(values.shape), np.float32))
        return lots.where(values == values.amax(dim=1, keepdim=True), -1)

    def _read(self, plans: Tensor, glances: Tensor) -> Tensor:
        """[games, rows, actions] and [games, size] -> [games, actions]"""
        raise NotImplementedError


class LinearPlans(Plans):
    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design, spaces.view_shape[1])

    def _read(self, plans: Tensor, glances: Tensor) -> Tensor:
        return glances[:, None].bmm(plans)[:, 0]


class TablePlans(Plans):
    """Each different observation is a state. They are numbered from 1, in the order in which they were met."""

    hashes: Tensor

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design, 1 + design.table_size)
        self.register_buffer("hashes", torch.zeros(1 + design.table_size, dtype=torch.int64))

    @property
    def state_count(self) -> int:
        return 1 + int(self.hashes.count_nonzero())

    def enrol(self, glances: Tensor) -> Tensor:
        """Their states, with a number given to each new one."""
        numbers = {key: number for number, key in enumerate(self.hashes[: self.state_count].tolist())}
        states = [numbers.setdefault(key, len(numbers)) for key in _hashes(glances)]
        if len(numbers) > len(self.hashes):
            raise GoExploreError(
                f"{self.design.learner} keeps a table, and has met more than {self.design.table_size:,} different "
                "observations. Start again with a larger table_size, or with an agent that generalises, such as dqn."
            )
        self.hashes[: len(numbers)] = torch.tensor(list(numbers))
        return torch.tensor(states, dtype=torch.int64)

    def _read(self, plans: Tensor, glances: Tensor) -> Tensor:
        states = (np.array(_hashes(glances))[:, None] == self.hashes.numpy()).argmax(axis=1)
        return plans[torch.arange(len(plans)), torch.from_numpy(states)]


def _hashes(glances: Tensor) -> list[int]:
    return [number_for(glance.tobytes()) for glance in glances.numpy()]
