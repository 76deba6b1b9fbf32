"""Which arrays are images, and how to get one picture out of a stack of them or out of one with its channels first."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

SMALLEST_IMAGE = 20  # pixels a side. A smaller array of bytes is more likely a grid of symbols.

_SMALLEST_FLOAT_IMAGE = 32
_MOST_PLANES = 48  # in all of a stack's frames
_RGB = 3
_RGBA = 4


class ImageLayout(BaseModel, frozen=True):
    """A plane is one channel of one frame. An array's planes are counted through all its axes but the two sides."""

    height_axis: int = 0  # the width's is the next
    newest_planes: int = 0  # of a stack of frames, those of the last. 0: it is no stack.
    white: float = 255

    def sides(self, shape: Sequence[int]) -> tuple[int, int]:
        return shape[self.height_axis], shape[self.height_axis + 1]

    def is_a_picture(self, shape: Sequence[int]) -> bool:
        """With other channels than a picture's, each is more likely a map of its own."""
        return self.channels(shape) in (1, _RGB, _RGBA)

    def picture(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """[height, width], or [height, width, 3] if it has three channels. Any other number of them is averaged."""
        planes = self._planes(values)[..., -self.newest_planes :]
        if planes.shape[2] == _RGB:
            return self._as_bytes(planes)
        return self._as_bytes(planes[..., 0] if planes.shape[2] == 1 else planes.mean(axis=2))

    def newest(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """[height, width, channels]"""
        return self._as_bytes(self._planes(values)[..., -self.newest_planes :])

    def channels(self, shape: Sequence[int]) -> int:
        """Of one frame."""
        return self.newest_planes or math.prod(shape) // math.prod(self.sides(shape))

    def _as_bytes(self, picture: NDArray[Any]) -> NDArray[np.uint8]:
        if picture.dtype != np.uint8:
            picture = (picture * (255 / self.white)).clip(0, 255).round()
        return np.ascontiguousarray(picture, np.uint8)

    def unstacked(self, observations: Sequence[NDArray[Any]]) -> Self:
        """It is a stack if, in most of these successive observations, the planes have only moved up by one frame's."""
        planes = list(map(self._planes, observations))
        shape = observations[0].shape
        depth = planes[0].shape[2]
        counts = [1, _RGB, _RGBA]
        channels = shape[-1] if len(shape) > self.height_axis + 2 else shape[self.height_axis - 1]
        if channels == _RGB and all((each == each[..., :1]).all() for each in planes):
            counts.remove(1)  # the colours of a still, grey scene would look like a stack
        for count in counts:
            moved = sum(np.array_equal(old[..., count:], new[..., :-count]) for old, new in pairwise(planes))
            if count < depth and depth % count == 0 and 2 * moved >= len(planes):
                return self.model_copy(update={"newest_planes": count})
        return self

    def _planes(self, values: NDArray[Any]) -> NDArray[Any]:
        """[height, width, planes]"""
        moved = np.moveaxis(values, (self.height_axis, self.height_axis + 1), (0, 1)) if self.height_axis else values
        return moved.reshape(*moved.shape[:2], -1)


def find_layout(box: Any) -> ImageLayout | None:
    """An image has bytes up to 255, or real numbers from 0 to 1 or to 255."""
    shape = box.shape
    white = float(box.high.max(initial=0))
    is_float = box.dtype.kind == "f" and white in (1, 255) and box.high.min() == white and not box.low.any()
    if not (is_float or (box.dtype == np.uint8 and white == 255)):
        return None
    smallest = _SMALLEST_FLOAT_IMAGE if is_float else SMALLEST_IMAGE
    for axis in (len(shape) - 2, len(shape) - 3):  # with its channels first, or last
        if axis >= 0 and min(shape[axis : axis + 2]) >= smallest:
            planes = math.prod(shape) // (shape[axis] * shape[axis + 1])
            if planes <= _MOST_PLANES and all(side < smallest for side in (*shape[:axis], *shape[axis + 2 :])):
                return ImageLayout(height_axis=axis, white=white)
    return None
