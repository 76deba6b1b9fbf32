"""How an observation of several kinds of part, such as a map and an instruction, is laid out in one frame of bytes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np

from goexplore.agents.spaces import Array, Section
from goexplore.envs.observations import Part, Standardizer
from goexplore.registry import number_for

LARGEST_IMAGE = 84  # pixels a side
IMAGE_STRIDE = 8

_BYTE_VALUES = 256
_GRID_IDS = 8191  # at most, in a channel. Ids further apart may share a vector. It is a prime, so that few do.
_VIEW = 9  # squares a side
_WORD_BYTES, _BYTES_AN_ID, _MOST_WORD_BYTES = 256, 16, 4096
_PLACED_WORDS = 32  # Later words of a text count without their places, which would seldom recur.
_WORD = re.compile(r"\w+|[^\w\s]")


class Piece(NamedTuple):
    section: Section
    read: Callable[[Any], Any]  # from an observation to that section's values


def needs_sections(parts: Sequence[Part]) -> bool:
    """Whether one vector of amounts would lose a part, a map's layout, or the difference between two names."""
    return any(part.kind in ("text", "image") or part.is_grid or _has_many_ids(part) for part in parts)


def pieces_of(parts: Sequence[Part]) -> list[Piece]:
    """Grids with the same sides are the channels of one. Whole numbers in a row may be ids or amounts, and are both."""
    grids = defaultdict(list)
    symbols, numbers, pieces = [], [], []
    for part in parts:
        if part.kind == "image":
            shape = image_shape(part)
            pieces.append(Piece(Section("image", shape), partial(read_image, part, shape)))
        elif part.is_grid:
            grids[part.shape[:2]].append(part)
        elif part.kind == "symbols" or 0 < part.categories <= _BYTE_VALUES:
            symbols.append(part)
        elif part.kind == "numbers":
            numbers.append(part)
        if part.kind == "text" or part.categories > _BYTE_VALUES or (_has_many_ids(part) and not part.is_grid):
            size = min(max(_BYTES_AN_ID * part.size, _WORD_BYTES), _MOST_WORD_BYTES)
            pieces.append(Piece(Section("words", (size,)), partial(_read_words, part, size)))
    pieces += chain(*map(_grid_pieces, grids.values()))
    if symbols:
        section = Section("symbols", (sum(part.size for part in symbols),))
        pieces.append(Piece(section, partial(_read_symbols, symbols)))
    if numbers:
        section = Section("numbers", (sum(part.size for part in numbers),), "float32")
        pieces.append(Piece(section, Standardizer(numbers)))
    return pieces


def frame_of(observation: Any, pieces: Sequence[Piece]) -> Array:
    joined = b"".join(read(observation).astype(section.dtype, copy=False).tobytes() for section, read in pieces)
    return np.frombuffer(joined, np.uint8)


def image_shape(part: Part) -> tuple[int, ...]:
    """The convolutions would miss the edge of an image between their strides, so it is resized to fit."""
    sides = (max(round(min(side, LARGEST_IMAGE) / IMAGE_STRIDE), 3) * IMAGE_STRIDE for side in part.sides)
    return *sides, part.layout.channels(part.shape)


def read_image(part: Part, shape: tuple[int, ...], observation: Any) -> Array:
    return resized(part.newest(observation), shape)


def resized(image: Array, shape: tuple[int, ...]) -> Array:
    """Always a copy, as an environment may draw into the same array again."""
    return np.asarray(cv2.resize(image, (shape[1], shape[0]), interpolation=cv2.INTER_AREA)).reshape(shape)


def _has_many_ids(part: Part) -> bool:
    return part.ids is not None and part.ids[1] - part.ids[0] >= _BYTE_VALUES


def _grid_pieces(parts: Sequence[Part]) -> Iterator[Piece]:
    """Where there is a player, the squares around it are a second grid. What is learnt there holds anywhere."""
    height, width = parts[0].shape[:2]
    bounds = [part.ids or (0, _BYTE_VALUES - 2) for part in parts for _ in range(part.size // (height * width))]
    lows = np.array([low for low, _ in bounds])
    values = tuple(min(high - low + 1, _GRID_IDS) + 1 for low, high in bounds)  # The last is for beyond the edge.
    section = Section("grid", (height, width, len(values)), "uint8" if max(values) <= _BYTE_VALUES else "int16", values)
    read = partial(_read_grid, parts, lows, np.subtract(values, 1) if any(part.ids for part in parts) else None)
    yield Piece(section, read)
    if shown := next((part for part in parts if part.player), None):
        outside = np.full((height + _VIEW - 1, width + _VIEW - 1, len(values)), np.subtract(values, 1), section.dtype)
        yield Piece(section._replace(shape=(_VIEW, _VIEW, len(values))), partial(_read_view, read, shown, outside))


def _read_grid(parts: Sequence[Part], lows: Array, wraps: Array | None, observation: Any) -> Any:
    planes = [part.squares(observation) for part in parts]
    grid = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
    return grid if wraps is None else (grid - lows) % wraps


def _read_view(read_grid: Callable[[Any], Any], shown: Part, outside: Array, observation: Any) -> Any:
    """If the player is not there, the view is of the first corner."""
    assert shown.player
    channel, value = shown.player
    height, width = shown.shape[:2]
    row, column = divmod(int((shown.squares(observation)[..., channel] == value).argmax()), width)
    padded = outside.copy()
    padded[_VIEW // 2 :, _VIEW // 2 :][:height, :width] = read_grid(observation)
    return padded[row : row + _VIEW, column : column + _VIEW]


def _read_symbols(parts: Sequence[Part], observation: Any) -> Any:
    return np.concatenate([part.read(observation) for part in parts], axis=None)


def _read_words(part: Part, size: int, observation: Any) -> Array:
    value = part.read(observation)
    return bag_of_terms(str(value) if part.kind == "text" else tuple(value.ravel().astype(int).tolist()), size)


@lru_cache(maxsize=4096)
def bag_of_terms(words: str | tuple[int, ...], size: int) -> Array:
    """So many bytes, in which each term of a text, or of a row of ids, sets one bit. It needs no vocabulary."""
    bits = np.zeros(8 * size, bool)
    bits[[number_for(repr(term).encode()) % len(bits) for term in _terms(words)]] = True
    return np.packbits(bits)


def _terms(words: str | tuple[int, ...]) -> Iterator[object]:
    """Each word by itself, in its place, and after the one before. The end is a word too."""
    if isinstance(words, tuple):
        yield from words
        yield from enumerate(words)
        return
    found = [*_WORD.findall(words), ""]
    yield from found
    yield from enumerate(found[:_PLACED_WORDS])
    yield from pairwise(found)
