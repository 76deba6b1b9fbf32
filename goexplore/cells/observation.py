"""Cells for any environment: its observation, made coarse."""

import io
import json
import warnings
from collections.abc import Sequence
from itertools import compress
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


class ObservationCells:
    def __init__(self, parts: Sequence[Part], bins: int, resolution: Resolution) -> None:
        self._parts = parts
        self._bins = bins or automatic_bins(parts)
        self._resolution = resolution
        self._others = [part for part in parts if not part.is_binned(bins)]
        self._is_binned = [part.is_binned(bins) for part in parts]
        numbers = list(compress(parts, self._is_binned))  # These are binned together, which is quicker.
        self._standardize = Standardizer(numbers) if numbers else None

    def identify(self, state: GameState) -> tuple[bytes, ...]:
        observation = state.observation
        identity = [self._coarse(part, observation) for part in self._others]
        if self._standardize:
            identity.append(self._bin(self._standardize(observation)).astype(np.int32).tobytes())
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
            features |= _features(part, coarse)
            if part.path == (ACHIEVED_GOAL,):  # A new place then counts for more than a new speed at an old one.
                area = digest(coarse).hex()
        text = json.dumps(features, separators=(",", ":")) if features else None
        return Description(digest(b"\0".join(by_part)), text, area, None)

    def _coarse(self, part: Part, observation: Any) -> bytes:
        if part.kind == "image":
            width, height, levels = self._resolution
            small = cv2.resize(part.picture(observation), (width, height), interpolation=cv2.INTER_AREA)
            grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY) if small.ndim == 3 else small
            return bytes((grey * (levels / 256)).astype(np.uint8))
        value = part.read(observation)
        if part.is_whole and not (are_whole := value.ravel() % 1 == 0).all():  # Random play had met no such fraction.
            value = np.where(are_whole, value.ravel(), _FIRST_BIN + self._bin(part.standard(observation)))
        return value.encode() if part.kind == "text" else np.asarray(value, np.int32).tobytes()

    def _bin(self, standardized: NDArray[Any]) -> NDArray[Any]:
        """A hair below 1 keeps an upper bound in the last bin."""
        return np.asarray(np.floor((standardized + 1) * (self._bins / 2 - 1e-6)))


def _features(part: Part, coarse: bytes) -> dict[str, Any]:
    if part.kind == "text":
        return {part.name: coarse.decode()}
    if part.size > _MOST_FEATURES:
        return {}
    values = np.frombuffer(coarse, np.int32).tolist()
    if part.kind == "category" and not 0 <= values[0] - part.centre[0] < part.categories:
        warnings.warn(f"The environment's {part.name} leaves its space, where a policy cannot see it.", stacklevel=1)
    return {f"{part.name}{number}" if part.size > 1 else part.name: value for number, value in enumerate(values)}
