"""An environment's actions in their three forms: stored, as its `step` takes them, and as an agent gives them.

A stored action is a number from 0, which for several discrete parts counts their combinations, or a tuple of real
numbers. An agent's is the same number, or an array that spans -1 to 1.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import ClipAction
from numpy.typing import NDArray
from pydantic import BaseModel

from goexplore.errors import GoExploreError

Action = int | tuple[float, ...]  # as it is stored

_MOST_COMBINATIONS = 2**63 - 1
_DIGITS = 4  # kept of a continuous action, as a share of its range


def effective_space(layers: Sequence[Any]) -> Any:
    """`ClipAction` declares no bounds, but only what lies within those of the layer below it has any effect."""
    space = layers[0].action_space
    for layer in layers:
        if isinstance(layer, ClipAction) and layer.action_space is space:
            space = layer.env.action_space
    return space


def members_of(space: Any) -> Iterable[tuple[Any, Any]]:
    """A Dict's spaces with their keys, or a Tuple's with their numbers."""
    return space.items() if isinstance(space, spaces.Dict) else enumerate(space)


def as_box(space: Any) -> Any:
    """None for a space of anything but numbers."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return spaces.Box(np.int64(space.start), np.int64(space.start + counts - 1), space.shape, np.int64)
    if isinstance(space, spaces.MultiBinary):
        return spaces.Box(0, 1, space.shape, np.uint8)
    return space if isinstance(space, spaces.Box) else None


class Controls(BaseModel, frozen=True):
    shape: tuple[int, ...] = ()
    dtype: str = "int64"
    low: tuple[float, ...]
    high: tuple[float, ...]  # included
    # For a Tuple or a Dict of spaces, whose values are all in a row here: each one's key or number, and its controls.
    members: tuple[tuple[str | int, "Controls"], ...] = ()

    @classmethod
    def of_count(cls, count: int) -> Self:
        return cls(low=(0,), high=(count - 1,))

    @classmethod
    def of_space(cls, space: Any) -> Self:
        controls = cls._of_members(space) if isinstance(space, spaces.Tuple | spaces.Dict) else cls._of_array(space)
        if controls.size > _MOST_COMBINATIONS:
            raise GoExploreError(f"The actions {space!s:.80} have more than 2^63 combinations.")
        return controls

    @classmethod
    def _of_array(cls, space: Any) -> Self:
        """Where a bound is missing, the range is 2 wide."""
        if (box := as_box(space)) is None:
            raise GoExploreError(f"Actions must be discrete, multi-discrete or continuous, not {space!s:.80}.")
        low = np.where(box.bounded_below, box.low, np.where(box.bounded_above, box.high - 2, -1))
        high = np.where(box.bounded_above, box.high, low + 2)
        return cls(shape=box.shape, dtype=str(space.dtype), low=tuple(low.flat), high=tuple(high.flat))

    @classmethod
    def _of_members(cls, space: Any) -> Self:
        members = {key: cls.of_space(inner) for key, inner in members_of(space)}
        if len(kinds := {each.is_continuous for each in members.values()}) != 1:
            raise GoExploreError(
                f"Actions must be all discrete or all continuous, not {space!s:.80}. "
                "Put an ActionWrapper around it that takes one kind."
            )
        low = sum((each.low for each in members.values()), ())
        high = sum((each.high for each in members.values()), ())
        dtype = "float64" if kinds == {True} else "int64"
        return cls(shape=(len(low),), dtype=dtype, low=low, high=high, members=tuple(members.items()))

    @cached_property
    def is_continuous(self) -> bool:
        return np.dtype(self.dtype).kind == "f"

    @cached_property
    def size(self) -> int:
        """The number of actions or, if they are continuous, of dimensions."""
        return len(self.low) if self.is_continuous else math.prod(self.counts)

    @property
    def noop(self) -> Any:
        """An agent's action for doing nothing, as far as is known. It counts as the last one at an episode's start."""
        return np.zeros(self.size, np.float32) if self.is_continuous else 0

    def random(self, count: int, rng: np.random.Generator) -> list[Action]:
        if self.is_continuous:
            return list(map(tuple, self._scaled(rng.uniform(-1, 1, (count, self.size)))))
        return rng.integers(self.size, size=count).tolist()  # type: ignore[no-any-return]

    def to_env(self, action: Action) -> Any:
        return self._nested(self._values(action)) if self.members else self._values(action)

    def _nested(self, values: NDArray[Any]) -> Any:
        if not self.members:
            return values.astype(self.dtype).reshape(self.shape) if self.shape else values.item()
        ends = np.cumsum([len(each.low) for _, each in self.members])
        inner = {
            key: each._nested(part) for (key, each), part in zip(self.members, np.split(values, ends), strict=False)
        }
        return inner if isinstance(self.members[0][0], str) else tuple(inner.values())

    def _values(self, action: Action) -> Any:
        if isinstance(action, tuple):
            return np.array(action, self.dtype).reshape(self.shape)
        if not self.shape:
            return action + int(self.low[0])
        return np.add(np.unravel_index(action, self.counts), self.low).astype(self.dtype).reshape(self.shape)

    def to_json(self, action: Action) -> Any:
        """As `to_env`, but in lists, with all members in one, and without the digits that float32 would add."""
        return np.reshape(action if isinstance(action, tuple) else self._values(action), self.shape).tolist()

    def from_env(self, raw: Any) -> Action:
        """Raises ValueError or TypeError for what is no action of this environment."""
        values = np.array(raw).reshape(self.shape).ravel()
        if values.dtype.kind not in ("if" if self.is_continuous else "i") or not np.isfinite(values).all():
            raise ValueError(raw)
        if self.is_continuous:
            return tuple(values.astype(float).tolist())
        return int(np.ravel_multi_index(tuple(values - np.array(self.low, int)), self.counts))

    def to_agent(self, action: Action) -> Any:
        if not self.is_continuous:
            return action
        return ((np.subtract(action, self.low) / np.maximum(self._spans, 1e-12)) * 2 - 1).astype(np.float32)

    def from_agent(self, action: Any) -> Action:
        return tuple(self._scaled(action)) if self.is_continuous else int(action)

    def _scaled(self, actions: Any) -> Any:
        clipped = np.minimum(np.maximum(actions, -1, dtype=float), 1)  # `np.clip` takes three times as long.
        shares = ((clipped + 1) / 2).round(_DIGITS)
        return (self.low + shares * self._spans).round(12).tolist()

    @property
    def _spans(self) -> NDArray[Any]:
        return np.subtract(self.high, self.low)

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """Of the choices in each discrete part."""
        return tuple(int(span) + 1 for span in self._spans)
