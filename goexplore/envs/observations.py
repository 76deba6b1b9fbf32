"""What an environment's observations consist of, and how large their numbers tend to be."""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pydantic import BaseModel

from goexplore.envs.gym import GymSimulator
from goexplore.envs.simulator import Simulator
from goexplore.errors import GoExploreError

SMALLEST_IMAGE = 20  # pixels a side. A smaller array of bytes is more likely a grid of symbols.

_SAMPLED_STEPS = 1000
MOST_NUMBERS = 100_000
_WIDEST_RANGE = 1e6  # bounds further apart than this only stand for "unbounded"

_Path = tuple[str | int, ...]


class Part(BaseModel, frozen=True):
    """One array or value of an observation, which may be nested in dictionaries and tuples."""

    path: _Path = ()
    kind: Literal["image", "symbols", "category", "numbers", "text"]
    shape: tuple[int, ...] = ()
    categories: int = 0
    # For each number, or one for all: the middle and half of its range or, if it has no bounds, its mean and deviation
    # in random play. A category's centre is its first value.
    centre: tuple[float, ...] = (0,)
    scale: tuple[float, ...] = (1,)
    is_bounded: tuple[bool, ...] = (True,)

    @property
    def name(self) -> str:
        return "_".join(map(str, self.path if self.path and isinstance(self.path[0], str) else ("obs", *self.path)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def of(self, observation: Any) -> Any:
        return reduce(getitem, self.path, observation)

    def standard(self, observation: Any) -> NDArray[Any]:
        """Bounded numbers run from -1 to 1. The others are mostly there too, and grow only with their logarithm."""
        values = (np.ravel(self.of(observation)) - self.centre) / self.scale
        if not np.isfinite(values).all():
            raise GoExploreError(f"The environment's {self.name} is not finite: {self.of(observation)!s:.80}")
        return values if all(self.is_bounded) else np.where(self.is_bounded, values, np.arcsinh(values) / 2)


def find_parts(simulator: Simulator) -> tuple[Part, ...]:
    assert isinstance(simulator, GymSimulator), "Atari's observations are known"
    return tuple(_part(path, space, simulator) for path, space in _leaves((), simulator.observation_space))


def fingerprint(observation: Any) -> object:
    """Equal for equal observations, and unharmed by an environment that reuses its arrays."""
    if isinstance(observation, Mapping | tuple):
        return [
            fingerprint(each) for each in (observation.values() if isinstance(observation, Mapping) else observation)
        ]
    return hash(observation if isinstance(observation, str) else np.asarray(observation).tobytes())


def _leaves(path: _Path, space: Any) -> Iterator[tuple[_Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves((*path, key), inner)
    else:
        yield path, space


def _part(path: _Path, space: Any, simulator: GymSimulator) -> Part:
    if isinstance(space, spaces.Discrete):
        return Part(path=path, kind="category", categories=int(space.n), centre=(int(space.start),))
    if isinstance(space, spaces.MultiDiscrete):
        space = spaces.Box(space.start, space.start + space.nvec - 1, dtype=np.int64)
    elif isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, space.shape, np.uint8)
    if not isinstance(space, spaces.Box):
        if isinstance(Part(path=path, kind="text").of(simulator.observation), str):
            return Part(path=path, kind="text")
        raise GoExploreError(f"Observations must be arrays, discrete values or text, not {space!s:.80}.")

    shape, is_picture = space.shape, len(space.shape) > 1 and space.shape[2:] in ((), (1,), (3,))
    if is_picture and space.dtype == np.uint8 and min(shape[:2]) >= SMALLEST_IMAGE and space.high.max() == 255:
        return Part(path=path, kind="image", shape=shape)
    if math.prod(shape) > MOST_NUMBERS:
        raise GoExploreError(f"An observation of {math.prod(shape):,} numbers is past the limit of {MOST_NUMBERS:,}.")
    if space.dtype is not None and space.dtype.kind != "f" and space.low.min() >= 0 and space.high.max() <= 255:
        return Part(path=path, kind="symbols", shape=shape)
    return _numbers(Part(path=path, kind="numbers", shape=shape), space, simulator)


def _numbers(part: Part, space: spaces.Box, simulator: GymSimulator) -> Part:
    low, high = (np.ravel(each).astype(float).clip(-1e300, 1e300) for each in (space.low, space.high))
    centre, scale, is_bounded = (low + high) / 2, (high - low) / 2, high - low < _WIDEST_RANGE
    if not is_bounded.all():
        seen = np.array(
            [np.ravel(part.of(simulator.observation)).astype(float) for _ in simulator.wander(_SAMPLED_STEPS)]
        )
        centre, scale = np.where(is_bounded, centre, seen.mean(axis=0)), np.where(is_bounded, scale, seen.std(axis=0))
    columns = {"centre": centre, "scale": np.where(scale > 1e-9, scale, 1), "is_bounded": is_bounded}
    return part.model_copy(
        update={name: tuple((each if len(set(each)) > 1 else each[:1]).tolist()) for name, each in columns.items()}
    )
