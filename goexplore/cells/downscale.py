"""Cells that need no knowledge of the game: the grey screen, area-averaged and quantised."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from goexplore.cells.base import Cells, Description, digest
from goexplore.envs.simulator import GameState
from goexplore.envs.spec import Bytes


class Resolution(NamedTuple):
    width: int
    height: int
    levels: int


class Axis(NamedTuple):
    """Where RAM holds one coordinate of the player."""

    byte: int
    stride: int  # the size of a cell. As it is found, it is how far the player moves in four steps.


# A screen's novelty atoms are its (box, grey level) pairs at this resolution: a byte for each box, with one bit set.
ATOM_RESOLUTION = Resolution(20, 21, 8)
# Moving sprites change a few of those 420 boxes. Another room changes more than this many.
BOXES_THAT_MAY_DIFFER = 40
_LEVEL_TO_BIT = bytes(1 << level % 8 for level in range(256))
# A hidden player's place is one more atom for each pair of axes, numbered after those of the boxes.
_BOX_ATOMS = math.prod(ATOM_RESOLUTION)
_STRIDES_A_PLACE, _PLACES_AN_AXIS = 2, 32


def boxes_changed(atoms: int, earlier: int) -> int:
    return (atoms & ~earlier).bit_count()


def is_another_scene(atoms: int, earlier: int) -> bool:
    return boxes_changed(atoms, earlier) > BOXES_THAT_MAY_DIFFER


class BoxGrid:
    """Averages boxes of a screen from its integral image, which is five times as quick as `cv2.resize`."""

    def __init__(self, resolution: Resolution, screen_shape: tuple[int, ...]) -> None:
        rows = np.arange(resolution.height + 1) * screen_shape[0] // resolution.height
        columns = np.arange(resolution.width + 1) * screen_shape[1] // resolution.width
        corners = rows[:, None] * (screen_shape[1] + 1) + columns
        self._corners = np.stack([corners[1:, 1:], corners[:-1, :-1], corners[:-1, 1:], corners[1:, :-1]])
        self._corners = self._corners.reshape(4, -1)
        pixels = np.outer(np.diff(rows), np.diff(columns)).ravel()
        self._sum_per_level = (-(-256 * pixels // resolution.levels)).astype(np.int32)  # rounded up

    def shrink(self, integral: NDArray[Any]) -> Bytes:
        """[integral pixels, ...] -> [..., boxes]"""
        a, b, c, d = integral.take(self._corners, axis=0)
        return ((a + b - c - d).T // self._sum_per_level).astype(np.uint8)  # type: ignore[no-any-return]


def integral_image(grey: Bytes) -> NDArray[Any]:
    return cv2.integral(grey).ravel()


class DownscaledCells:
    def __init__(
        self,
        resolution: Resolution,
        screen_shape: tuple[int, ...],
        room_byte: int | None = None,
        player_axes: Sequence[Axis] = (),
    ) -> None:
        self._room_byte = room_byte
        self._axes = player_axes
        self._grid = BoxGrid(resolution, screen_shape)
        self._atom_grid = None if resolution == ATOM_RESOLUTION else BoxGrid(ATOM_RESOLUTION, screen_shape)
        self._integral = np.empty((screen_shape[0] + 1, screen_shape[1] + 1), np.int32)
        self._flat = self._integral.ravel()

    def identify(self, state: GameState) -> bytes:
        cv2.integral(state.grey, self._integral)
        place = [state.ram[byte] // (_STRIDES_A_PLACE * stride) % _PLACES_AN_AXIS for byte, stride in self._axes]
        return self._grid.shrink(self._flat).tobytes() + bytes(place)

    def describe(self, identity: bytes, state: GameState) -> Description:
        boxes = len(identity) - len(self._axes)
        levels, place = identity[:boxes], identity[boxes:]
        if self._atom_grid is not None:
            levels = self._atom_grid.shrink(self._flat).tobytes()
        room = "" if self._room_byte is None else f"ram[{self._room_byte}]={state.ram[self._room_byte]} "
        atoms = int.from_bytes(levels.translate(_LEVEL_TO_BIT))
        for pair, (across, down) in enumerate(zip(place[::2], place[1::2], strict=True)):
            atoms |= 1 << (_BOX_ATOMS + (pair * _PLACES_AN_AXIS + across) * _PLACES_AN_AXIS + down)
        # Where the place is known, it alone is the cell, so that a quicker way there can replace a slow one.
        return Description(digest((place or identity) + room.encode()), None, room, None, atoms)


def screen_at(state: GameState, cells: Cells) -> Description:
    """Only for downscaled cells, where every state has one."""
    return cells.describe(cells.identify(state), state)


_PAPERS_PROPOSALS = 3000
_LEAST_MEAN = (8, 10.5, 12)
_SMALLEST, _LARGEST = Resolution(1, 1, 2), Resolution(159, 209, 255)
_SCREENS_AT_ONCE = 64  # shrinking 10,000 together to the largest size would take gigabytes


def objective(cell_sizes: Sequence[int], target_cells: float) -> float:
    """How evenly a sample falls into its cells, discounted by how far their number is from the target."""
    count = len(cell_sizes)
    total = sum(cell_sizes)
    if count == 1:
        return 0.0
    entropy = -sum(size / total * math.log(size / total) for size in cell_sizes)
    return entropy / math.log(count) / math.sqrt(abs(count / target_cells - 1) + 1)


class Sample:
    def __init__(self, screens: Sequence[Bytes], fraction: float) -> None:
        self._shape = screens[0].shape
        self._target_cells = fraction * len(screens)
        self._integrals = [  # each is [integral pixels, screens]
            np.stack([integral_image(screen) for screen in screens[first : first + _SCREENS_AT_ONCE]], axis=1)
            for first in range(0, len(screens), _SCREENS_AT_ONCE)
        ]

    def quality(self, resolution: Resolution, to_beat: float = 0.0) -> float:
        """The objective, or 0 as soon as there are too many cells for even a perfect spread to reach `to_beat`."""
        grid = BoxGrid(resolution, self._shape)
        sizes = Counter[bytes]()
        for integrals in self._integrals:
            if len(sizes) * to_beat**2 > self._target_cells:
                return 0.0
            sizes.update(digest(picture.tobytes()) for picture in np.ascontiguousarray(grid.shrink(integrals)))
        return objective(list(sizes.values()), self._target_cells)


def tune_as_published(screens: Sequence[Bytes], fraction: float, rng: np.random.Generator) -> Resolution:
    """Random search from a random size. Each proposal is geometric, with the best resolution so far as its mean.

    No size is tried twice, and a tie goes to the later.
    """
    sample = Sample(screens, fraction)
    best = Resolution(*rng.integers(_SMALLEST, _LARGEST, endpoint=True).tolist())
    best_quality = sample.quality(best)
    tried = {best}
    while len(tried) < _PAPERS_PROPOSALS:
        means = np.maximum((best.width + 1, best.height + 1, best.levels), _LEAST_MEAN)
        proposal = Resolution(*rng.geometric(1 / means).tolist())
        if proposal not in tried and proposal.levels > 1 and all(np.less_equal(proposal, _LARGEST)):
            tried.add(proposal)
            proposal_quality = sample.quality(proposal, best_quality)
            if proposal_quality >= best_quality:
                best, best_quality = proposal, proposal_quality
    return best
