"""Cells for any environment: its observation, made coarse."""

import io
import json
import math
import warnings
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, product, zip_longest
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from goexplore.cells.base import Description, digest
from goexplore.cells.downscale import Resolution
from goexplore.envs.observations import ACHIEVED_GOAL, Part, Standardizer, automatic_bins
from goexplore.envs.simulator import GameState

_MOST_FEATURES = 32  # a larger array still decides the cell, but gets no columns
_FIRST_BIN = 1_000_000  # of fractions among whole numbers, which they must not be taken for
_COARSEST, _FINEST = -3, 3


def details_of(parts: Sequence[Part], bins: int) -> range:
    """Those that make a difference. Names cannot be made coarser, and whole numbers cannot be made finer."""
    can_refine = any(part.kind == "image" or part.is_binned(bins) or part.clocks for part in parts)
    can_coarsen = any(part.kind == "image" or _has_amounts(part) for part in parts)
    return range(_COARSEST * can_coarsen, _FINEST * can_refine + 1)


def _has_amounts(part: Part) -> bool:
    return part.kind == "numbers" and not part.is_grid


def _scaled(resolution: Resolution, detail: int) -> Resolution:
    width, height, levels = (round(each * 2.0**detail) for each in resolution)
    return Resolution(max(width, 1), max(height, 1), min(max(levels, resolution.levels // 2, 2), 256))


class ObservationCells:
    """Each step of `detail` above 0 makes the cells twice as fine as the settings say, and each below half as fine."""

    def __init__(self, parts: Sequence[Part], bins: int, resolution: Resolution, detail: int = 0) -> None:
        self._parts = parts
        self._bins = (bins or automatic_bins(parts)) * 2.0**detail
        self._resolution = _scaled(resolution, detail)
        self._detail = detail
        self._is_binned = [part.is_binned(bins) or (detail < 0 and _has_amounts(part)) for part in parts]
        self._others = [part for part, is_binned in zip(parts, self._is_binned, strict=True) if not is_binned]
        numbers = list(compress(parts, self._is_binned))  # These are binned together, which is quicker.
        self._standardize = Standardizer(numbers) if numbers else None
        self._is_kept = np.array([at not in self._left_out(part) for part in numbers for at in range(part.size)], bool)

    def identify(self, state: GameState) -> tuple[bytes, ...]:
        observation = state.observation
        identity = [self._coarse(part, observation) for part in self._others]
        if self._standardize:
            bins = self._bin(self._standardize(observation))
            identity.append((bins * self._is_kept).astype(np.int32).tobytes())
        return tuple(identity)

    def describe(self, identity: tuple[bytes, ...], state: GameState) -> Description:
        others = iter(identity)
        numbers = io.BytesIO(identity[-1])
        by_part = []
        features: dict[str, Any] = {}
        area = ""
        for part, is_binned in zip(self._parts, self._is_binned, strict=True):
            coarse = numbers.read(4 * part.size) if is_binned else next(others)
            by_part.append(coarse)
            features |= _features(part, coarse, self._left_out(part))
            if part.path == (ACHIEVED_GOAL,):  # A new place then counts for more than a new speed at an old one.
                area = digest(coarse).hex()
        text = json.dumps(features, separators=(",", ":")) if features else None
        return Description(digest(b"\0".join(by_part)), text, area, None)

    def atoms(self, identity: tuple[bytes, ...]) -> Iterator[Hashable]:
        """The single facts of a cell: each kind of square in a grid, each other number, and a whole text or image."""
        for number, (part, coarse) in enumerate(zip_longest(self._others, identity)):
            if part and part.kind in ("text", "image"):
                yield number, coarse
            elif part and part.is_grid:
                squares = np.frombuffer(coarse, f"V{len(coarse) // math.prod(part.shape[:2])}")
                yield from product([number], set(squares.tolist()))
            else:
                yield from product([number], enumerate(np.frombuffer(coarse, np.int32).tolist()))

    def _coarse(self, part: Part, observation: Any) -> bytes:
        if part.kind == "image":
            return self._shrunken(part.picture(observation))
        value = part.read(observation)
        if part.kind == "text":
            return value.encode()  # type: ignore[no-any-return]
        if not part.is_whole:
            return np.asarray(value, np.int32).tobytes()
        values = value.flatten()
        if values.dtype.kind == "f" and not (values % 1 == 0).all():  # Random play had met no such fraction.
            values = np.where(values % 1 == 0, values, _FIRST_BIN + self._bin(part.standard(observation)))
        if left_out := self._left_out(part):
            values[list(left_out)] = 0
        fits = values.min() >= -(2**31) and values.max() < 2**31
        return values.astype(np.int32 if fits else np.float64).tobytes()  # type: ignore[no-any-return]

    def _shrunken(self, picture: NDArray[Any]) -> bytes:
        """Finer cells also keep its colours."""
        width, height, levels = self._resolution
        if self._detail > 0:
            width, height = min(width, picture.shape[1]), min(height, picture.shape[0])
        small = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
        if small.ndim == 3 and self._detail <= 0:
            small = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        return bytes((small * (levels / 256)).astype(np.uint8))

    def _bin(self, standardized: NDArray[Any]) -> NDArray[Any]:
        """A hair below 1 keeps an upper bound in the last bin. Coarser bins have no border at the usual value."""
        if self._detail < 0:
            return np.asarray(np.rint(standardized * self._bins / 2))
        return np.asarray(np.floor((standardized + 1) * (self._bins / 2 - 1e-6)))

    def _left_out(self, part: Part) -> tuple[int, ...]:
        """A clock would make nearly every step a new cell, so only finer cells read one."""
        return part.clocks if self._detail <= 0 else ()


def _features(part: Part, coarse: bytes, left_out: Sequence[int]) -> dict[str, Any]:
    if part.kind == "text":
        return {part.name: coarse.decode()}
    if part.size > _MOST_FEATURES:
        return {}
    values = list(map(int, np.frombuffer(coarse, np.int32 if len(coarse) == 4 * part.size else np.float64).tolist()))
    if part.kind == "category" and not 0 <= values[0] - part.centre[0] < part.categories:
        warnings.warn(f"The environment's {part.name} leaves its space, where a policy cannot see it.", stacklevel=1)
    names = [f"{part.name}{at}" for at in range(part.size)] if part.size > 1 else [part.name]
    return {names[at]: value for at, value in enumerate(values) if at not in left_out}
