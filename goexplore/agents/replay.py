"""DQN's and SAC's memory: a ring that holds each glance once, although several views show it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from goexplore.agents.descent import State
from goexplore.agents.experience import Experience
from goexplore.agents.networks import Spaces

MOST_BYTES = 500_000_000  # part of the checkpoint's format, as a ring's size decides where its steps lie


class Batch(NamedTuple):
    views: Tensor
    last_actions: Tensor
    actions: Tensor
    returns: Tensor  # of up to n steps
    discounts: Tensor  # of the value after those: 0 past a terminal step
    later_views: Tensor
    later_last_actions: Tensor
    masks: Tensor  # [batch, members]: which of an ensemble's members learn from the step

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(column.to(device) for column in self))


def n_step_returns(
    rewards: NDArray[Any], ends: NDArray[np.bool_], terminals: NDArray[np.bool_], discount: float, most: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """For each step of a sequence that finishes with an end: its return, the discount after it, and its steps."""
    steps, end_steps = np.arange(len(rewards)), np.flatnonzero(ends)
    spans = np.minimum(end_steps[np.searchsorted(end_steps, steps)] - steps + 1, most)
    ahead = np.arange(most)
    returns = (rewards.take(steps[:, None] + ahead, mode="clip") * (ahead < spans[:, None])) @ discount**ahead
    return returns, discount**spans * ~terminals[steps + spans - 1], spans


class Replay(nn.Module):
    """A step lies in the slot of the glance that it led to. A run of steps follows the glances of its first view."""

    def __init__(self, spaces: Spaces, size: int, discount: float, n_steps: int, members: int = 0) -> None:
        super().__init__()
        (self._depth, *shape), self._discount, self._n_steps = spaces.view_shape, discount, n_steps
        kind = np.dtype(np.float32 if spaces.obs == "vector" else np.uint8)
        action = (np.float32, (spaces.action_count,)) if spaces.is_continuous else (np.int64, ())
        kinds: dict[str, Any] = {"last_actions": action, "actions": action, "spans": np.int64}
        kinds |= {"returns": np.float32, "discounts": np.float32, "glances": (kind, tuple(shape))}
        kinds |= {"masks": (np.bool_, (members,))} if members else {}
        self._size = min(size, MOST_BYTES // sum(np.dtype(each).itemsize for each in kinds.values()))
        self._columns: dict[str, NDArray[Any]] = {name: np.zeros(self._size, each) for name, each in kinds.items()}
        self._written = 0
        self._steps = np.zeros(0, np.int64)  # the slots that hold one

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, experience: Experience, masks: NDArray[np.bool_] | None = None) -> None:
        """Without masks [steps * games, members], every member learns from every step."""
        ends = experience.ends.clone()
        ends[-1] = True
        views, last_actions, actions, rewards, next_glances, _, is_end, terminals = (
            column.transpose(0, 1).flatten(0, 1).numpy() for column in experience._replace(ends=ends)
        )
        is_first = np.roll(is_end, 1)
        places = self._written + np.cumsum(1 + self._depth * is_first) - 1
        returns, discounts, spans = n_step_returns(rewards, is_end, terminals, self._discount, self._n_steps)
        self._written = int(places[-1]) + 1

        openings = (places[is_first, None] + np.arange(-self._depth, 0)) % self._size
        self._columns["glances"][openings], self._columns["spans"][openings] = views[is_first], 0
        fits = places >= self._written - self._size  # a round may be larger than the ring
        rows = {"glances": next_glances, "last_actions": last_actions, "actions": actions, "spans": spans}
        for name, values in (rows | {"returns": returns, "discounts": discounts}).items():
            self._columns[name][places[fits] % self._size] = values[fits]
        if "masks" in self._columns:
            self._columns["masks"][places[fits] % self._size] = True if masks is None else masks[fits]
        self._index()

    def sample(self, count: int, generator: torch.Generator) -> Batch:
        return self._batch(torch.randint(len(self), (count,), generator=generator))

    def distinct(self, most: int, batch_size: int, generator: torch.Generator) -> Iterator[Batch]:
        """No step comes twice."""
        return map(self._batch, torch.randperm(len(self), generator=generator)[:most].split(batch_size))

    def get_extra_state(self) -> State:
        filled = {name: torch.from_numpy(column[: self._written]) for name, column in self._columns.items()}
        return filled | {"written": torch.tensor(self._written)}

    def set_extra_state(self, state: State) -> None:
        self._written = int(state["written"])
        for name, column in self._columns.items():
            column[: self._written] = state[name].numpy()
        self._index()

    def _batch(self, steps: Tensor) -> Batch:
        columns, slots = self._columns, self._steps[steps.numpy()]
        later = slots + columns["spans"][slots]
        arrays = (
            self._views_before(slots),
            *(columns[name][slots] for name in ("last_actions", "actions", "returns", "discounts")),
            self._views_before(later),
            columns["actions"].take(later - 1, axis=0, mode="wrap"),
            columns["masks"][slots] if "masks" in columns else np.ones((len(slots), 1), bool),
        )
        return Batch(*map(torch.from_numpy, arrays))

    def _views_before(self, slots: NDArray[np.int64]) -> NDArray[Any]:
        return self._columns["glances"].take(slots[:, None] + np.arange(-self._depth, 0), axis=0, mode="wrap")

    def _index(self) -> None:
        spans = self._columns["spans"]
        spans[(self._written + np.arange(self._depth)) % self._size] = 0  # their views have been written over
        self._steps = np.flatnonzero(spans)
