"""What an environment's observations consist of, and how large their numbers tend to be."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from operator import getitem
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pydantic import BaseModel

from goexplore.envs.controls import as_box, members_of
from goexplore.envs.gym import GymSimulator
from goexplore.envs.images import ImageLayout, find_layout
from goexplore.envs.pace import pace_of
from goexplore.envs.players import PlayerFinder, Symbol
from goexplore.errors import GoExploreError

MOST_NUMBERS = 100_000

# The keys of Gymnasium-Robotics' GoalEnv.
DESIRED_GOAL = "desired_goal"
ACHIEVED_GOAL = "achieved_goal"

_SAMPLED_STEPS = 1000
_IMAGES_COMPARED = 24
_WIDEST_RANGE = 1e6  # bounds further apart than this only stand for "unbounded"
_MOST_IDS = 2**31
_SMALLEST_GRID = 5  # squares a side
_MOST_DISTINCT = 1 / 3  # of the observations that random play meets, where they recur
_TICKS_AN_EPISODE = 5  # A clock moves at least so often.
_CELLS_AIMED_AT = 4096
_FEWEST_BINS = 3
_MOST_BINS = 24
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
    is_whole: bool = False  # numbers of which random play showed only whole ones
    clocks: tuple[int, ...] = ()  # the places of those among them that only rise, or only fall, during an episode
    recurs: bool = False  # an image that random play met again and again, as it would in a world of squares
    player: Symbol | None = None  # on a grid
    ids: tuple[int, int] | None = None  # the least and the greatest, if its space is of whole numbers with true bounds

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

    @property
    def is_grid(self) -> bool:
        """It has names on squares, and perhaps channels after its two sides."""
        has_names = self.kind == "symbols" or self.ids is not None
        return has_names and len(self.shape) in (2, 3) and min(self.shape[:2]) >= _SMALLEST_GRID

    def of(self, observation: Any) -> Any:
        return reduce(getitem, self.path, observation) if self.path else observation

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
        if type(value) is np.ndarray and value.shape == self.shape and value.dtype.kind in self._usual_kinds:
            return value
        try:
            values = np.asarray(value)
        except ValueError:
            values = np.asarray(None)
        if values.dtype.kind not in "biuf":
            raise ObservationError(f"The environment's {self.name} should hold numbers, but is {value!r:.60}. {_FIX}")
        is_turned = self.kind == "image" and values.squeeze().shape != tuple(side for side in self.shape if side > 1)
        if values.size != self.size or is_turned:
            raise ObservationError(self.misshapen(values))
        if values.dtype.kind == "f" and self.kind in ("symbols", "category"):
            self.refuse_fractions(values)
        return values

    @cached_property
    def _usual_kinds(self) -> str:
        """Of the dtypes that need no closer look."""
        return "biu" if self.kind in ("symbols", "category") else "biuf"

    def misshapen(self, values: NDArray[Any]) -> str:
        return f"The environment's {self.name} has shape {values.shape}, and its space {self.shape}. {_FIX}"

    def refuse_fractions(self, values: NDArray[Any]) -> None:
        if len(fractions := values[values % 1 != 0]):
            raise ObservationError(
                f"The environment's {self.name} holds {fractions[0]:g}, but its space is of whole numbers. {_FIX}"
            )

    def picture(self, observation: Any) -> NDArray[np.uint8]:
        """[height, width] or [height, width, 3]"""
        return self.layout.picture(self.read(observation).reshape(self.shape))

    def squares(self, observation: Any) -> Any:
        """A grid's, [height, width, channels]."""
        return self.read(observation).reshape(*self.shape[:2], -1)

    def newest(self, observation: Any) -> NDArray[np.uint8]:
        """An image's latest frame, [height, width, channels]."""
        return self.layout.newest(self.read(observation).reshape(self.shape))

    @cached_property
    def standard(self) -> "Standardizer":
        return Standardizer([self])


class Standardizer:
    """These parts' numbers, in a row.

    Bounded ones run from -1 to 1. The others are mostly there too, and grow only with their logarithm.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._centre, self._scale, self._slope, is_bounded = (
            np.array([value for part in parts for value in np.broadcast_to(getattr(part, name), part.size)], float)
            for name in ("centre", "scale", "slope", "is_bounded")
        )
        self._is_unbounded = is_bounded == 0
        self._shares = np.where(self._is_unbounded, 0.5, 1)
        self._are_bounded = not self._is_unbounded.any()

    def __call__(self, observation: Any) -> NDArray[Any]:
        """It runs at every step, so it makes as few calls to NumPy as it can."""
        read = [part.read(observation) for part in self._parts]
        offsets = (read[0].ravel() if len(read) == 1 else np.concatenate(read, axis=None)) - self._centre
        if not math.isfinite(offsets.dot(self._shares)):
            part = next((each for each in self._parts if not np.isfinite(each.of(observation)).all()), self._parts[0])
            raise GoExploreError(f"The environment's {part.name} is not finite: {part.of(observation)!s:.80}")
        values: NDArray[Any] = offsets / self._scale
        if self._are_bounded:
            return values
        np.arcsinh(values, out=values, where=self._is_unbounded)
        return values * self._shares + offsets * self._slope  # type: ignore[no-any-return]


def automatic_bins(parts: Sequence[Part]) -> int:
    return bins_for(sum(part.size for part in parts if part.kind == "numbers"))


def bins_for(numbers: int) -> int:
    return int(min(max(round(_CELLS_AIMED_AT ** (1 / max(numbers, 1))), _FEWEST_BINS), _MOST_BINS))


def fingerprint(observation: Any) -> object:
    """Equal for equal observations, and unharmed by an environment that reuses its arrays."""
    if isinstance(observation, Mapping | tuple):
        return list(map(fingerprint, observation.values() if isinstance(observation, Mapping) else observation))
    try:
        values = np.asarray(observation)
    except ValueError:  # a list of arrays of different shapes
        return fingerprint(tuple(observation))
    return hash(repr(observation) if values.dtype.kind in "OU" else values.tobytes())


class _Leaf(NamedTuple):
    """A part under survey."""

    part: Part
    box: Any  # its space, or None for text
    samples: list[NDArray[Any]]  # of numbers only


class Survey:
    """What random play shows of the observations. Raises ObservationError for those that cannot be read."""

    has_masks = False
    masks_combinations = False  # The mask of an action of several parts is not one for each part.

    def __init__(self, simulator: GymSimulator, seeds: Sequence[int | None] = (None,)) -> None:
        """Its steps are shared among these seeds. None is the simulator's own."""
        self.notices: dict[str, str] = {}  # at most one on each subject
        leaves = _with_maps(list(_leaves((), simulator.observation_space, simulator)))
        numbers = [leaf for leaf in leaves if leaf.part.kind == "numbers"]
        simulator.reset()
        self._look(simulator, leaves)
        pace = pace_of(simulator.env_spec)
        steps = pace.steps_to_measure(_SAMPLED_STEPS) if numbers else pace.steps_to_verify(_SAMPLED_STEPS)
        # Where staying in place pays, trying each action from exact cells would chase those points to the end.
        pays_for_staying = False
        episodes = len(seeds)
        sights = []
        finders = {leaf.part: PlayerFinder() for leaf in leaves if leaf.part.is_grid}
        for seed in seeds:
            before: object = None
            for action, reward, is_over in simulator.wander(max(steps // len(seeds), 1), seed):
                self._look(simulator, leaves)
                for part, _, samples in numbers:
                    samples.append(part.read(simulator.observation).flatten())
                for part, finder in finders.items():
                    if not is_over:  # A last observation may have lost its player.
                        finder.note(part.squares(simulator.observation), action if before is not None else None)
                sight = fingerprint(simulator.observation)
                sights.append(repr(sight))
                pays_for_staying |= reward > 0 and sight == before
                before = None if is_over else sight
                episodes += is_over
        bins = automatic_bins([leaf.part for leaf in numbers])
        parts = [_with_ranges(leaf, bins) if leaf.samples else leaf.part for leaf in leaves]
        players = {part.path: finder.player() for part, finder in finders.items()}
        parts = [part.model_copy(update={"player": players.get(part.path)}) for part in parts]
        if len(set(sights)) < _MOST_DISTINCT * len(sights) and not pays_for_staying:
            parts = [part.model_copy(update={"recurs": part.kind == "image"}) for part in parts]
        self.parts = tuple(
            _as_whole(part, leaf.samples, episodes) if leaf.samples and not pays_for_staying else part
            for part, leaf in zip(parts, leaves, strict=True)
        )
        has_reals = any(part.is_binned(0) for part in self.parts)
        self.free_numbers = _count_free(np.hstack([leaf.samples for leaf in numbers]), len(seeds)) if has_reals else 0

    def _look(self, simulator: GymSimulator, leaves: Sequence[_Leaf]) -> None:
        if simulator.action_mask is not None:
            self.has_masks = True
            self.masks_combinations |= len(simulator.action_mask.parts) < len(simulator.controls.counts)
        elif simulator.raw_mask is not None:
            self.notices["a mask"] = (
                f"The action mask {simulator.raw_mask!s:.40} does not fit {simulator.controls.size:,} actions, "
                "and is not used."
            )
        observation = simulator.observation
        for part, box, _ in leaves:
            values = part.read(observation)
            if box is None:
                continue
            if values.dtype.kind == "f" and box.dtype.kind != "f":
                part.refuse_fractions(values)
            if values.shape != part.shape:
                self.notices[part.name] = part.misshapen(values)
            elif len(outside := values[_is_outside(values, box)]):
                notice = f"The environment's {part.name} holds {outside[0]:g}, outside its space's bounds. {_FIX}"
                self.notices.setdefault(part.name, notice)
        space = simulator.observation_space
        are_dictionaries = isinstance(space, spaces.Dict) and isinstance(observation, Mapping)
        if are_dictionaries and (extra := observation.keys() - space.keys()):
            self.notices["a key"] = (
                f"Observations have the key {min(map(repr, extra))}, which their space lacks, so it is not read. {_FIX}"
            )


def _count_free(samples: NDArray[Any], seeds: int) -> int:
    """Of [steps, numbers]: those that play changes, without copies. A goal's place multiplies no cells."""
    is_moving = np.ptp(np.split(samples, seeds), axis=1).any(axis=0)
    return len({column.tobytes() for column in samples.T[is_moving]})


def _is_outside(values: NDArray[Any], box: Any) -> Any:
    rounded = values.astype(box.dtype) if values.dtype.kind == box.dtype.kind == "f" else values
    return (rounded < box.low) | (rounded > box.high)


def _leaves(path: _Path, space: Any, simulator: GymSimulator) -> Iterator[_Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in members_of(space):
            yield from _leaves((*path, key), inner, simulator)
    else:
        yield _Leaf(_part(path, space, simulator), as_box(space), [])


def _with_maps(leaves: list[_Leaf]) -> list[_Leaf]:
    """A plane of bytes with the sides of a grid beside it is another layer of that map, and no image."""
    sides = {leaf.part.shape[:2] for leaf in leaves if leaf.part.kind != "image" and leaf.part.is_grid}
    return [
        leaf._replace(part=Part(path=leaf.part.path, kind="symbols", shape=leaf.part.shape))
        if leaf.part.kind == "image" and leaf.part.shape in sides and leaf.box.dtype == np.uint8
        else leaf
        for leaf in leaves
    ]


def _part(path: _Path, space: Any, simulator: GymSimulator) -> Part:
    if isinstance(space, spaces.Discrete):
        return Part(path=path, kind="category", categories=int(space.n), centre=(int(space.start),))
    if (box := as_box(space)) is None:
        text = Part(path=path, kind="text")
        if isinstance(text.read(simulator.observation), str):
            return text
        raise ObservationError(f"Observations must be arrays, discrete values or text, not {space!s:.80}.")
    size = box.low.size
    if layout := find_layout(box):
        image = Part(path=path, kind="image", shape=box.shape)
        seen = [image.read(simulator.observation).reshape(box.shape).copy() for _ in simulator.wander(_IMAGES_COMPARED)]
        layout = layout.unstacked(seen)
        if layout.is_a_picture(box.shape) or size > MOST_NUMBERS:
            return image.model_copy(update={"layout": layout})
    if size > MOST_NUMBERS:
        raise ObservationError(f"An observation of {size:,} numbers is past the limit of {MOST_NUMBERS:,}.")
    if box.dtype.kind == "f":
        return Part(path=path, kind="numbers", shape=box.shape)
    low, high = int(box.low.min()), int(box.high.max())
    if low >= 0 and high <= 255:
        return Part(path=path, kind="symbols", shape=box.shape)
    return Part(path=path, kind="numbers", shape=box.shape, ids=(low, high) if high - low < _MOST_IDS - 1 else None)


def _with_ranges(leaf: _Leaf, bins: int) -> Part:
    low, high = np.array([leaf.box.low, leaf.box.high], float).reshape(2, -1).clip(-1e300, 1e300)
    width = high - low
    seen = np.array(leaf.samples, float)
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
    return leaf.part.model_copy(update=fields)


def _as_whole(part: Part, samples: list[NDArray[Any]], episodes: int) -> Part:
    """If all of its samples are. A clock moves one way, and goes back only at a reset."""
    seen = np.array(samples, float)
    if (seen % 1).any():
        return part
    moves = np.diff(seen, axis=0)
    fewer, more = np.sort([(moves > 0).sum(axis=0), (moves < 0).sum(axis=0)], axis=0)
    clocks = np.flatnonzero((fewer <= episodes) & (more >= _TICKS_AN_EPISODE * episodes))
    return part.model_copy(update={"is_whole": True, "clocks": tuple(clocks.tolist())})
