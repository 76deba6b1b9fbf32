"""Sparse features of an Atari screen, which has few colours and little that moves."""

from functools import cache

import cv2
import numpy as np

from goexplore.agents.spaces import Array

HASH_BITS = 14
FEATURE_BYTES = 2**HASH_BITS // 8  # a feature is one bit

_HEIGHT, _WIDTH = 105, 160  # every second row
_BANDS, _STRIPS = 15, 4  # the first lie across the screen, and the second run down it
_MULTIPLIER = np.uint32(2_654_435_761)  # Knuth's, for hashing


def set_bits(array: Array) -> Array:
    """Their numbers, counted through the whole array. Most bytes are 0, so those are passed over first."""
    octets = array.ravel().view(np.uint8)
    places = (octets != 0).nonzero()[0]
    bits = np.unpackbits(octets[places], bitorder="little").view(bool).nonzero()[0]
    return np.asarray(places[bits >> 3] << 3 | bits & 7)


@cache
def _rows_of(height: int) -> Array:
    return np.arange(_HEIGHT) * height // _HEIGHT


def edges(screen: Array) -> Array:
    """For an RGB screen, 64 · place + colour, wherever a run of a colour begins.

    The places are the columns of each band, and then the rows of each strip. So a small object gives its left edge
    exactly and its height roughly, and its top edge exactly and its column roughly.
    """
    grey: Array = cv2.cvtColor(screen.take(_rows_of(len(screen)), axis=0), cv2.COLOR_RGB2GRAY)
    colours = np.left_shift(np.uint64(1), grey & 63)  # so a set of colours is one word
    by_band = np.bitwise_or.reduce(colours.reshape(_BANDS, -1, _WIDTH), axis=1)
    by_strip = np.bitwise_or.reduce(colours.reshape(_HEIGHT, _STRIPS, -1), axis=2).T
    for lines in (by_band, by_strip):
        lines[:, 1:] &= ~lines[:, :-1]
    return set_bits(np.concatenate([by_band, by_strip], axis=None))


def sparse_features(screen: Array) -> Array:
    """[FEATURE_BYTES]: the hash of each edge sets a bit."""
    bits = np.zeros(2**HASH_BITS, bool)
    bits[edges(screen).astype(np.uint32) * _MULTIPLIER >> (32 - HASH_BITS)] = True
    return np.packbits(bits, bitorder="little")
