"""Cells for any environment: its observation, made coarse."""

import json
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from goexplore.cells.base import Description, digest
from goexplore.cells.downscale import Resolution
from goexplore.envs.observations import Part
from goexplore.envs.simulator import GameState

_CELLS_AIMED_AT, _FEWEST_BINS, _MOST_BINS = 4096, 3, 24
_MOST_FEATURES = 32  # a larger array still decides the cell, but gets no columns


def automatic_bins(parts: Sequence[Part]) -> int:
    numbers = sum(part.size for part in parts if part.kind == "numbers")
    return int(min(max(round(_CELLS_AIMED_AT ** (1 / max(numbers, 1))), _FEWEST_BINS), _MOST_BINS))


class ObservationCells:
    def __init__(self, parts: Sequence[Part], bins: int, resolution: Resolution) -> None:
        self._parts, self._bins, self._resolution = parts, bins or automatic_bins(parts), resolution

    def identify(self, state: GameState) -> tuple[bytes, ...]:
        return tuple([self._coarse(part, state.observation) for part in self._parts])

    def describe(self, identity: tuple[bytes, ...], state: GameState) -> Description:
        features: dict[str, Any] = {}
        for part, coarse in zip(self._parts, identity, strict=True):
            if part.kind == "text":
                features[part.name] = coarse.decode()
            elif part.size <= _MOST_FEATURES:
                for number, value in enumerate(np.frombuffer(coarse, np.int32).tolist()):
                    features[f"{part.name}{number}" if part.size > 1 else part.name] = value
        text = json.dumps(features, separators=(",", ":")) if features else None
        return Description(digest(b"\0".join(identity)), text, "", None)

    def _coarse(self, part: Part, observation: Any) -> bytes:
        if part.kind == "numbers":
            # A hair below 1 keeps an upper bound in the last bin.
            return bytes(np.floor((part.standard(observation) + 1) * (self._bins / 2 - 1e-6)).astype(np.int32))
        value = part.of(observation)
        if part.kind == "image":
            width, height, levels = self._resolution
            small = cv2.resize(np.asarray(value), (width, height), interpolation=cv2.INTER_AREA)
            grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY) if small.ndim == 3 else small
            return bytes((grey * (levels / 256)).astype(np.uint8))
        return value.encode() if part.kind == "text" else np.asarray(value, np.int32).tobytes()
