"""An environment's actions in their three forms: stored, as its `step` takes them, and as an agent gives them.

A stored action is a number from 0, which for several discrete parts counts their combinations, or a tuple of real
numbers. An agent's is the same number, or an array that spans -1 to 1.
"""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pydantic import BaseModel

from archive.trajectories import Action
from goexplore.errors import GoExploreError

_MOST_COMBINATIONS = 2**63 - 1
_DIGITS = 4  # kept of a continuous action, as a share of its range


class Controls(BaseModel, frozen=True):
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    low: tuple[float, ...]
    high: tuple[float, ...]  # included

    @classmethod
    def of_count(cls, count: int) -> Self:
        return cls(low=(0,), high=(count - 1,))

    @classmethod
    def of_space(cls, space: Any) -> Self:
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            low, high = space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
        elif isinstance(space, spaces.MultiBinary):
            low, high = np.zeros(space.shape), np.ones(space.shape)
        elif isinstance(space, spaces.Box):  # where a bound is missing, the range is 2 wide
            low = np.where(space.bounded_below, space.low, np.where(space.bounded_above, space.high - 2, -1))
            high = np.where(space.bounded_above, space.high, low + 2)
        else:
            raise GoExploreError(f"Actions must be discrete, multi-discrete or continuous, not {space!s:.80}.")
        low, high = (np.ravel(each).tolist() for each in (low, high))
        controls = cls(shape=space.shape, dtype=str(space.dtype), low=low, high=high)
        if controls.size > _MOST_COMBINATIONS:
            raise GoExploreError(f"The actions {space!s:.80} have more than 2^63 combinations.")
        return controls

    @cached_property
    def is_continuous(self) -> bool:
        return np.dtype(self.dtype).kind == "f"

    @cached_property
    def size(self) -> int:
        """The number of actions or, if they are continuous, of dimensions."""
        return len(self.low) if self.is_continuous else math.prod(self._counts)

    @property
    def noop(self) -> Any:
        """An agent's action for doing nothing, as far as is known. It counts as the last one at an episode's start."""
        return np.zeros(self.size, np.float32) if self.is_continuous else 0

    def random(self, count: int, rng: np.random.Generator) -> list[Action]:
        if self.is_continuous:
            return [self.from_agent(each) for each in rng.uniform(-1, 1, (count, self.size))]
        return rng.integers(self.size, size=count).tolist()  # type: ignore[no-any-return]

    def to_env(self, action: Action) -> Any:
        if isinstance(action, tuple):
            return np.array(action, self.dtype).reshape(self.shape)
        if not self.shape:
            return action + int(self.low[0])
        return np.add(np.unravel_index(action, self._counts), self.low).astype(self.dtype).reshape(self.shape)

    def to_json(self, action: Action) -> Any:
        """As `to_env`, but in lists, and without the digits that float32 would add."""
        return np.reshape(action if isinstance(action, tuple) else self.to_env(action), self.shape).tolist()

    def from_env(self, raw: Any) -> Action:
        """Raises ValueError or TypeError for what is no action of this environment."""
        values = np.array(raw).reshape(self.shape).ravel()
        if values.dtype.kind not in ("if" if self.is_continuous else "i") or not np.isfinite(values).all():
            raise ValueError(raw)
        if self.is_continuous:
            return tuple(values.astype(float).tolist())
        return int(np.ravel_multi_index(tuple(values - np.array(self.low, int)), self._counts))

    def to_agent(self, action: Action) -> Any:
        if not self.is_continuous:
            return action
        return ((np.subtract(action, self.low) / np.maximum(self._spans, 1e-12)) * 2 - 1).astype(np.float32)

    def from_agent(self, action: Any) -> Action:
        if not self.is_continuous:
            return int(action)
        shares = ((np.clip(action, -1, 1, dtype=float) + 1) / 2).round(_DIGITS)
        return tuple((self.low + shares * self._spans).round(12).tolist())

    @property
    def _spans(self) -> NDArray[Any]:
        return np.subtract(self.high, self.low)

    @cached_property
    def _counts(self) -> tuple[int, ...]:
        return tuple(int(span) + 1 for span in self._spans)
