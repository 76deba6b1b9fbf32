"""Sparse features of an Atari screen, which has few colours and little that moves."""

from functools import cache

import cv2
import numpy as np

from goexplore.agents.spaces import Array

_HASH_BITS = 14
FEATURE_COUNT = 2**_HASH_BITS
FEATURE_BYTES = FEATURE_COUNT // 8  # A feature is one bit.
# Two more bytes of a frame hold what no one screen is sure to show. They are 0 unless Phase 2 or a belief fills them.
PHASE, LEG, FRAME_BYTES = FEATURE_BYTES, FEATURE_BYTES + 1, FEATURE_BYTES + 2
PHASES, LEGS = 64, 256
OPENINGS = 31  # A game's episode begins with 0 to 30 frames of no-ops, and a belief filter saves the screen of each.

HEIGHT, WIDTH = 105, 160  # every second row
_BANDS, _STRIPS = 15, 4  # Bands lie across the screen, and strips run down it.
_STRIP_STARTS = np.arange(0, HEIGHT * WIDTH, WIDTH // _STRIPS)
_LINE_STARTS = np.concatenate([WIDTH * np.arange(_BANDS), WIDTH * _BANDS + HEIGHT * np.arange(_STRIPS)])
# Each grey level has a colour, which is one bit of a 64-bit word. A set of colours is therefore one word too.
_COLOURS = np.left_shift(np.uint64(1), np.arange(256, dtype=np.uint64) % 64)
_MULTIPLIER = np.uint32(2_654_435_761)  # Knuth's, for hashing

_MARGIN_BANDS = [0, 1, -2, -1]
# An odd factor for each row of each tile. They are part of a policy's format, so no generator draws them.
_SALTS = (2 * np.arange(4 * 7 * 20, dtype=np.uint64).reshape(4, 7, 20) + 3) ** 13 * np.uint64(_MULTIPLIER) ** 2

LARGEST_PLAYER, LARGEST_DOT = 24, 2  # pixels across or rows down
_TILE = 4  # pixels a side
_TILES_ABOVE, _TILES_BELOW, _TILES_ASIDE = 2, 5, 8
_COLUMNS_AROUND = np.arange(-_TILE * _TILES_ASIDE, _TILE * _TILES_ASIDE).reshape(-1, _TILE).T
_FIRST_NEARBY, _FIRST_PLACE = 2**18, 2**19  # past the numbers of the edges


def set_bits(array: Array) -> Array:
    """The numbers of the set bits, counted through the whole array. It passes over bytes of 0 first, as most are."""
    octets = array.ravel().view(np.uint8)
    places = (octets != 0).nonzero()[0]
    bits = np.unpackbits(octets[places], bitorder="little").view(bool).nonzero()[0]
    return np.asarray(places[bits >> 3] << 3 | bits & 7)


def bags_of_bits(batch: Array) -> tuple[Array, Array]:
    """For [batch, bytes]: the numbers of all the set bits, each within its own row, and where each row's begin."""
    bits = set_bits(batch)
    firsts = 8 * batch.shape[1] * np.arange(len(batch))
    starts = bits.searchsorted(firsts)
    return bits - firsts.repeat(np.diff(starts, append=len(bits))), starts


def kept_rows(screen: Array) -> Array:
    """Every second row, or HEIGHT evenly spaced ones in the few games that have a taller screen."""
    return screen[::2] if len(screen) == 2 * HEIGHT else screen[np.arange(HEIGHT) * len(screen) // HEIGHT]


def reduce_screen(rgb: Array) -> Array:
    """Grey [HEIGHT, WIDTH]"""
    return cv2.cvtColor(kept_rows(rgb), cv2.COLOR_RGB2GRAY)


def colours_of(grey: Array) -> Array:
    """OpenCV looks up no 64-bit integers, but it only copies, so they can pass for floats."""
    return cv2.LUT(grey, _COLOURS.view(np.float64)).view(np.uint64)


def margins(grey: Array) -> Array:
    """A hash of each tile of 8 by 7 pixels at the top and the bottom, unless it is blank. So a score can be read."""
    words = grey.view(np.uint64).reshape(_BANDS, -1, WIDTH // 8)[_MARGIN_BANDS]  # [bands, rows, tiles]
    is_drawn = (words != words[:, :1]).any(axis=1)
    return np.asarray(((words ^ words >> np.uint64(29)) * _SALTS).sum(axis=1)[is_drawn] >> np.uint64(32), np.int64)


def edges(colours: Array) -> Array:
    """64 · place + colour, wherever a run of a colour begins.

    The places are the columns of each band, and then the rows of each strip. So a small object gives its left edge
    exactly and its height roughly, and its top edge exactly and its column roughly.
    """
    by_band = np.bitwise_or.reduce(colours.reshape(_BANDS, -1, WIDTH), axis=1)
    by_strip = np.bitwise_or.reduceat(colours.ravel(), _STRIP_STARTS).reshape(HEIGHT, _STRIPS).T
    lines = np.concatenate([by_band, by_strip], axis=None)
    starts = lines.copy()
    starts[1:] &= ~lines[:-1]
    starts[_LINE_STARTS] = lines[_LINE_STARTS]
    return set_bits(starts)


def locate(grey: Array, player: int | None, size: int = LARGEST_PLAYER) -> tuple[int, int] | None:
    """The middle column and the top row of all that has this grey level, if that is one object of at most `size`.

    Where scenery or other objects share the level, it takes the tallest of the small ones.
    """
    if player is None:
        return None
    mask = (grey == player).view(np.uint8)
    boxes = [cv2.boundingRect(mask)]
    if max(boxes[0][2:]) > size:
        boxes = list(map(cv2.boundingRect, cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]))
    small = [(height, x + width // 2, y) for x, y, width, height in boxes if 0 < max(width, height) <= size]
    return max(small)[1:] if small else None


def surroundings(colours: Array, x: int, y: int) -> Array:
    """64 · tile + colour, for each colour but black in the tiles around the player. Past the screen, its edge goes on.

    A gap or an enemy then looks the same wherever it is met.
    """
    rows = colours.take(range(y - _TILE * _TILES_ABOVE, y + _TILE * _TILES_BELOW), axis=0, mode="clip")
    bands = np.bitwise_or.reduce(rows.reshape(-1, _TILE, WIDTH), axis=1)
    around = bands.take(_COLUMNS_AROUND + x, axis=1, mode="clip")
    return set_bits(np.bitwise_or.reduce(around, axis=1) & ~_COLOURS[0])


@cache
def _place(x: int, y: int) -> Array:
    """Tile coding (Sutton, 1996): squares of these sides, in two grids each, so that near places share features."""
    across = [(x + shift) // side for side in (1, 4, 8, 16) for shift in {0, side // 2}]
    down = [(y + shift) // side for side in (1, 4, 8) for shift in {0, side // 2}]
    both = [(x + shift) // 8 + 32 * ((y + shift) // 8) for shift in (0, 4)]
    return np.array([_FIRST_PLACE + 1024 * tiling + tile for tiling, tile in enumerate(across + down + both)])


def sparse_frame(grey: Array, player: int | None = None, dot: int | None = None) -> Array:
    """[FRAME_BYTES], for a reduced screen: the hash of each feature sets a bit. `player` and `dot` are grey levels."""
    colours = colours_of(grey)
    features = [edges(colours), margins(grey)]
    if position := locate(grey, player) or locate(grey, dot, LARGEST_DOT):
        features += [_FIRST_NEARBY + surroundings(colours, *position), _place(*position)]
    bits = np.zeros(8 * FRAME_BYTES, bool)
    bits[np.concatenate(features).astype(np.uint32) * _MULTIPLIER >> (32 - _HASH_BITS)] = True
    return np.packbits(bits, bitorder="little")
