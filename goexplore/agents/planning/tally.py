"""A memory that holds each different step once, with how often it was taken and what it paid in all."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from goexplore.agents.descent import State


class Tallied(NamedTuple):
    rows: Tensor  # float32 [different steps, width]
    counts: Tensor
    rewards: Tensor  # summed


class Tally(nn.Module):
    """Past `most` different steps, the oldest are forgotten."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most
        self._totals: dict[bytes, tuple[float, float]] = {}

    def add(self, rows: Tensor, rewards: Tensor) -> None:
        for row, reward in zip(rows.float().numpy(), rewards.tolist(), strict=True):
            count, paid = self._totals.get(key := row.tobytes(), (0, 0))
            self._totals[key] = count + 1, paid + reward
        for key in list(self._totals)[: -self._most]:
            del self._totals[key]

    def read(self) -> Tallied:
        rows = np.frombuffer(bytearray().join(self._totals), np.float32).reshape(len(self._totals) or 1, -1)
        counts, rewards = torch.from_numpy(np.array([*self._totals.values()], float).reshape(-1, 2)).T
        return Tallied(torch.from_numpy(rows[: len(counts)]), counts.clone(), rewards.clone())

    def get_extra_state(self) -> State:
        return self.read()._asdict()

    def set_extra_state(self, state: State) -> None:
        totals = zip(state["counts"].tolist(), state["rewards"].tolist(), strict=True)
        self._totals = {row.tobytes(): total for row, total in zip(state["rows"].numpy(), totals, strict=True)}
