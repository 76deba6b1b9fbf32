"""What an environment's observations consist of, and how large their numbers tend to be."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from operator import getitem
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pydantic import BaseModel

from goexplore.envs.gym import GymSimulator
from goexplore.envs.images import ImageLayout, find_layout
from goexplore.envs.pace import pace_of
from goexplore.errors import GoExploreError

MOST_NUMBERS = 100_000

DESIRED_GOAL, ACHIEVED_GOAL = "desired_goal", "achieved_goal"  # the keys of Gymnasium-Robotics' GoalEnv

_SAMPLED_STEPS, _IMAGES_COMPARED = 1000, 24
_WIDEST_RANGE = 1e6  # bounds further apart than this only stand for "unbounded"
_WIDEST_WHOLE_RANGE = 255  # as for symbols. Wider ones are amounts, too many to tell all apart.
_CELLS_AIMED_AT, _FEWEST_BINS, _MOST_BINS = 4096, 3, 24
_FIX = "Make observation_space and the observations agree."

_Path = tuple[str | int, ...]


class ObservationError(GoExploreError):
    """Observations cannot be read as their space describes them."""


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
    # A number with loose bounds counts as unbounded, and also grows by this slope, which is 2 over its range.
    slope: tuple[float, ...] = (0,)
    layout: ImageLayout = ImageLayout()
    is_whole: bool = False  # numbers within narrow bounds, of which random play showed only whole ones

    def is_binned(self, bins: int) -> bool:
        """In cells with this setting. Whole numbers are only if it asks for that."""
        return self.kind == "numbers" and bool(bins or not self.is_whole)

    @property
    def name(self) -> str:
        return "_".join(map(str, self.path if self.path and isinstance(self.path[0], str) else ("obs", *self.path)))

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sides(self) -> tuple[int, int]:
        """An image's height and width."""
        return self.layout.sides(self.shape)

    def of(self, observation: Any) -> Any:
        return reduce(getitem, self.path, observation)

    def read(self, observation: Any) -> Any:
        """The part of one observation, unless it is not what the space has promised."""
        try:
            value = self.of(observation)
        except (LookupError, TypeError):
            found = f"has the keys {list(observation)}" if isinstance(observation, Mapping) else f"is {observation!r}"
            where = "".join(f"[{key!r}]" for key in self.path)
            raise ObservationError(
                f"observation_space has a part {where}, but an observation {found:.90}. {_FIX}"
            ) from None
        if self.kind == "text":
            return value
        try:
            values = np.asarray(value)
        except ValueError:
            values = np.asarray(None)
        if values.dtype.kind not in "biuf":
            raise ObservationError(f"The environment's {self.name} should hold numbers, but is {value!r:.60}. {_FIX}")
        if values.size != self.size or (
            self.kind == "image" and values.squeeze().shape != tuple(side for side in self.shape if side > 1)
        ):
            raise ObservationError(
                f"The environment's {self.name} has shape {values.shape}, and its space {self.shape}. {_FIX}"
            )
        if values.dtype.kind == "f" and self.kind in ("symbols", "category"):
            self.refuse_fractions(values)
        return values

    def refuse_fractions(self, values: NDArray[Any]) -> None:
        if len(fractions := values[values % 1 != 0]):
            raise ObservationError(
                f"The environment's {self.name} holds {fractions[0]:g}, but its space is of whole numbers. {_FIX}"
            )

    def picture(self, observation: Any) -> NDArray[np.uint8]:
        """[height, width] or [height, width, 3]"""
        return self.layout.picture(self.read(observation).reshape(self.shape))

    @cached_property
    def standard(self) -> "Standardizer":
        return Standardizer([self])


class Standardizer:
    """These parts' numbers, in a row. Bounded ones run from -1 to 1. The others are mostly there too, and grow only
    with their logarithm."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._centre, self._scale, self._slope, self._is_bounded = (
            np.array([value for part in parts for value in np.broadcast_to(getattr(part, name), part.size)])
            for name in ("centre", "scale", "slope", "is_bounded")
        )
        self._are_bounded = self._is_bounded.all()

    def __call__(self, observation: Any) -> NDArray[Any]:
        offsets = np.concatenate([part.read(observation) for part in self._parts], axis=None) - self._centre
        if not math.isfinite(offsets.sum()):
            part = next((each for each in self._parts if not np.isfinite(each.of(observation)).all()), self._parts[0])
            raise GoExploreError(f"The environment's {part.name} is not finite: {part.of(observation)!s:.80}")
        values: NDArray[Any] = offsets / self._scale
        if self._are_bounded:
            return values
        return np.where(self._is_bounded, values, np.arcsinh(values) / 2 + offsets * self._slope)


def automatic_bins(parts: Sequence[Part]) -> int:
    return bins_for(sum(part.size for part in parts if part.kind == "numbers"))


def bins_for(numbers: int) -> int:
    return int(min(max(round(_CELLS_AIMED_AT ** (1 / max(numbers, 1))), _FEWEST_BINS), _MOST_BINS))


def fingerprint(observation: Any) -> object:
    """Equal for equal observations, and unharmed by an environment that reuses its arrays."""
    if isinstance(observation, Mapping | tuple):
        return [
            fingerprint(each) for each in (observation.values() if isinstance(observation, Mapping) else observation)
        ]
    try:
        values = np.asarray(observation)
    except ValueError:  # a list of arrays of different shapes
        return fingerprint(tuple(observation))
    return hash(repr(observation) if values.dtype.kind in "OU" else values.tobytes())


class Survey:
    """What random play shows of the observations. Raises ObservationError for those that cannot be read."""

    def __init__(self, simulator: GymSimulator, seeds: Sequence[int | None] = (None,)) -> None:
        """Its steps are shared among these seeds. None is the simulator's own."""
        self.notices: dict[str, str] = {}  # at most one for each part
        self.has_masks, self.odd_mask = False, None
        leaves = list(_leaves((), simulator.observation_space))
        parts = [_part(path, space, simulator) for path, space in leaves]
        simulator.reset()
        boxes = [_as_box(space) for _, space in leaves]
        samples: list[list[Any]] = [[] for _ in parts]
        self._look(simulator, parts, boxes, [[] for _ in parts])
        pace, has_ranges = pace_of(simulator.env_spec), any(part.kind == "numbers" for part in parts)
        steps = pace.steps_to_measure(_SAMPLED_STEPS) if has_ranges else pace.steps_to_verify(_SAMPLED_STEPS)
        # Where staying in place pays, trying each action from exact cells would chase those points to the end.
        pays_for_staying = False
        for seed in seeds:
            sight: object = None
            for _, reward, is_over in simulator.wander(max(steps // len(seeds), 1), seed):
                self._look(simulator, parts, boxes, samples)
                before, sight = sight, fingerprint(simulator.observation)
                pays_for_staying |= reward > 0 and sight == before
                sight = None if is_over else sight
        bins = automatic_bins(parts)
        self.parts = tuple(
            _with_ranges(part, box, seen, bins, not pays_for_staying) if part.kind == "numbers" else part
            for part, box, seen in zip(parts, boxes, samples, strict=True)
        )
        numbers = [np.reshape(seen, (len(seeds), len(seen) // len(seeds), -1)) for seen in samples if seen]
        has_reals = any(part.is_binned(0) for part in self.parts)
        self.free_numbers = _count_free(np.concatenate(numbers, axis=2)) if has_reals else 0

    def _look(
        self, simulator: GymSimulator, parts: Sequence[Part], boxes: Sequence[Any], samples: list[list[Any]]
    ) -> None:
        self.has_masks |= simulator.action_mask is not None
        if simulator.action_mask is None and simulator.raw_mask is not None:
            self.odd_mask = simulator.raw_mask
        observation, space = simulator.observation, simulator.observation_space
        for part, box, seen in zip(parts, boxes, samples, strict=True):
            values = part.read(observation)
            if box is None:
                continue
            if values.dtype.kind == "f" and box.dtype.kind != "f":
                part.refuse_fractions(values)
            if values.shape != part.shape:
                self.notices[part.name] = (
                    f"The environment's {part.name} has shape {values.shape}, and its space {part.shape}. {_FIX}"
                )
            values = values.reshape(part.shape)
            if part.name not in self.notices and len(outside := values[_is_outside(values, box)]):
                self.notices[part.name] = (
                    f"The environment's {part.name} holds {outside[0]:g}, outside its space's bounds. {_FIX}"
                )
            if part.kind == "numbers":
                seen.append(values.copy())
        if (
            isinstance(space, spaces.Dict)
            and isinstance(observation, Mapping)
            and (extra := observation.keys() - space.keys())
        ):
            self.notices[""] = (
                f"Observations have the key {min(map(repr, extra))}, which their space lacks, so it is not read. {_FIX}"
            )


def _count_free(numbers: NDArray[Any]) -> int:
    """Of [seeds, steps, numbers]: those that play changes, without copies. A goal's place multiplies no cells."""
    moving = numbers[..., np.ptp(numbers, axis=1).any(axis=0)]
    return len({column.tobytes() for column in np.moveaxis(moving, 2, 0)})


def _leaves(path: _Path, space: Any) -> Iterator[tuple[_Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves((*path, key), inner)
    else:
        yield path, space


def _as_box(space: Any) -> Any:
    """None for a space of anything but numbers."""
    if isinstance(space, spaces.Discrete):
        return spaces.Box(int(space.start), int(space.start + space.n - 1), (), np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.Box(space.start, space.start + space.nvec - 1, dtype=np.int64)
    if isinstance(space, spaces.MultiBinary):
        return spaces.Box(0, 1, space.shape, np.uint8)
    return space if isinstance(space, spaces.Box) else None


def _is_outside(values: NDArray[Any], box: Any) -> Any:
    rounded = values.astype(box.dtype) if values.dtype.kind == box.dtype.kind == "f" else values
    return (rounded < box.low) | (rounded > box.high)


def _part(path: _Path, space: Any, simulator: GymSimulator) -> Part:
    if isinstance(space, spaces.Discrete):
        return Part(path=path, kind="category", categories=int(space.n), centre=(int(space.start),))
    if (box := _as_box(space)) is None:
        if isinstance(Part(path=path, kind="text").read(simulator.observation), str):
            return Part(path=path, kind="text")
        raise ObservationError(f"Observations must be arrays, discrete values or text, not {space!s:.80}.")
    if layout := find_layout(box):
        image = Part(path=path, kind="image", shape=box.shape, layout=layout)
        seen = [image.read(simulator.observation).reshape(box.shape).copy() for _ in simulator.wander(_IMAGES_COMPARED)]
        layout = layout.unstacked(seen)
        if layout.is_a_picture(box.shape) or image.size > MOST_NUMBERS:
            return image.model_copy(update={"layout": layout})
    if math.prod(box.shape) > MOST_NUMBERS:
        raise ObservationError(
            f"An observation of {math.prod(box.shape):,} numbers is past the limit of {MOST_NUMBERS:,}."
        )
    is_symbols = box.dtype.kind != "f" and box.low.min() >= 0 and box.high.max() <= 255
    return Part(path=path, kind="symbols" if is_symbols else "numbers", shape=box.shape)


def _with_ranges(part: Part, box: Any, samples: Sequence[NDArray[Any]], bins: int, may_be_whole: bool) -> Part:
    low, high = (np.ravel(each).astype(float).clip(-1e300, 1e300) for each in (box.low, box.high))
    seen, width = np.array(samples, float).reshape(len(samples), -1), high - low
    deviation = seen.std(axis=0)
    # Bounds are loose if two bins would hold nearly all of random play. A number that it never changes may move by 1.
    spread = np.where(deviation > 1e-9, 4 * deviation, 2)
    is_loose = (width < _WIDEST_RANGE) & (spread < 2 * width / bins) & (np.ptp(seen, axis=0) < width / 2)
    is_bounded = (width < _WIDEST_RANGE) & ~is_loose
    scale = np.where(is_bounded, width / 2, deviation)
    columns = {
        "centre": np.where(is_bounded, (low + high) / 2, seen.mean(axis=0)),
        "scale": np.where(scale > 1e-9, scale, 1),
        "is_bounded": is_bounded,
        "slope": np.divide(2, width, out=np.zeros_like(width), where=is_loose),
    }
    fields = {name: tuple((each if len(set(each)) > 1 else each[:1]).tolist()) for name, each in columns.items()}
    is_whole = may_be_whole and bool((width <= _WIDEST_WHOLE_RANGE).all() and (seen % 1 == 0).all())
    return Part.model_validate(part.model_dump() | fields | {"is_whole": is_whole})
