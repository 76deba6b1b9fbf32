"""Sparse features of an Atari screen, and their encoder. Such a screen has few colours, and little on it moves."""

from functools import cache, partial

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from goexplore.agents.encoders import WIDTH, sum_of_rows
from goexplore.agents.spaces import Array

_HASH_BITS = 14
FEATURE_BYTES = 2**_HASH_BITS // 8  # a feature is one bit

_HEIGHT, _WIDTH = 105, 160  # every second row
_BANDS, _STRIPS = 15, 4  # the first lie across the screen, and the second run down it
_MULTIPLIER = np.uint32(2_654_435_761)  # Knuth's, for hashing
_SHIFT = 5003  # from a feature's row for being there to that for coming, and on to that for going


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
    bits = np.zeros(2**_HASH_BITS, bool)
    bits[edges(screen).astype(np.uint32) * _MULTIPLIER >> (32 - _HASH_BITS)] = True
    return np.packbits(bits, bitorder="little")


class SparseEncoder(nn.Module):
    """A feature has a vector for being there, one for having just come, and one for having just gone."""

    width = WIDTH // 2

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(2**_HASH_BITS, self.width) * 0.01)

    def adapt(self, frames: Tensor) -> None:
        """Features are taken as they come."""

    def forward(self, frames: Tensor) -> Tensor:
        """[batch, 2, FEATURE_BYTES] -> [batch, width]"""
        before, now = frames.cpu().numpy().swapaxes(0, 1)
        size, as_tensor = len(self.table), partial(torch.as_tensor, device=frames.device)
        bits = set_bits(np.stack([now, now & ~before, before & ~now], axis=1))
        rows = (bits + (bits >> _HASH_BITS) % 3 * _SHIFT) & (size - 1)
        starts = as_tensor(bits.searchsorted(3 * size * np.arange(len(frames))))
        if not torch.is_grad_enabled():
            return sum_of_rows(as_tensor(rows), self.table.detach(), starts)
        # Only the rows that are used get a gradient, so that an update need not touch the others.
        is_used = np.bincount(rows, minlength=size) > 0
        used = embedding(as_tensor(is_used.nonzero()[0]), self.table, sparse=True)
        return sum_of_rows(as_tensor(is_used.cumsum()[rows] - 1), used, starts)
