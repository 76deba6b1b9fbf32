"""Pseudo-counts from a model of the screens' density (Bellemare et al., 2016).

The model is context tree switching (Veness et al., 2012), or a small PixelCNN (Ostrovski et al., 2017).
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from goexplore.agents.bonuses.base import SIDE, Bonus, Transitions, minibatches, shrink
from goexplore.agents.optimizer import Optimizer, State
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Array, Spaces

LEVELS = 8  # of grey

_NEIGHBOURS = ((0, -1), (-1, 0), (-1, -1), (-1, 1))  # (down, across): the context at each depth of a tree
_NODES_A_TREE = sum(LEVELS**depth for depth in range(len(_NEIGHBOURS) + 1))
_TOTAL, _STAY = LEVELS, LEVELS + 1  # a node's columns, after its count of each level
_LARGEST_GAIN = 25
_FRAMES_A_PASS = 256  # This bounds the memory that their paths through the trees take.

_CHANNELS = 8
_KERNEL = 7
_LEARNING_RATE = 1e-4
_PLACE_SPEED = 2000  # how much faster a pixel's own bias learns than the weights that all pixels share
_FRAMES_AN_UPDATE = 16
_GAIN_SCALE = 0.1


def grey_levels(frames: Tensor) -> Tensor:
    """[batch, height, width] -> [batch, 42, 42], from 0 to 7"""
    return shrink(frames)[:, 0].long() // (256 // LEVELS)


def pseudo_count_bonus(gains: Tensor) -> Tensor:
    """1/√(N + 0.01), where N = 1/(e^gain - 1) and the gain is what seeing a frame adds to its log-probability."""
    return (1 / gains.clamp(0, _LARGEST_GAIN).expm1() + 0.01).rsqrt()


class Forest(nn.Module):
    """A tree for each pixel. A node mixes its own estimate with its child's, by its weight on staying."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self._roots = np.arange(height * width) * _NODES_A_TREE
        self._row_of = np.zeros(height * width * _NODES_A_TREE, np.int32)  # It is 0 until a node is met.
        self._nodes = np.zeros((1, LEVELS + 2))
        self._frames = 0

    def gains(self, frames: Array) -> list[float]:
        """Learn these frames [batch, height, width] in turn."""
        return [self._learn(rows, frame.ravel()) for rows, frame in zip(self._paths(frames), frames, strict=True)]

    def get_extra_state(self) -> State:
        met = np.flatnonzero(self._row_of)
        nodes = self._nodes[self._row_of[met]]
        return {"met": torch.from_numpy(met), "nodes": torch.from_numpy(nodes), "frames": torch.tensor(self._frames)}

    def set_extra_state(self, state: State) -> None:
        self._row_of[:] = 0
        self._row_of[state["met"].numpy()] = np.arange(1, len(state["met"]) + 1)
        self._nodes = np.vstack([self._nodes[:1], state["nodes"].numpy()])
        self._frames = int(state["frames"])

    def _paths(self, frames: Array) -> Array:
        """The rows of the nodes that each pixel's context leads through, [batch, depths, pixels]."""
        count, height, width = frames.shape
        padded = np.pad(frames.astype(np.int32), ((0, 0), (1, 0), (1, 1)))
        paths = np.zeros((count, len(_NEIGHBOURS) + 1, height * width), np.int32)
        for depth, (down, across) in enumerate(_NEIGHBOURS):
            neighbours = padded[:, 1 + down :, 1 + across :][:, :height, :width]
            paths[:, depth + 1] = LEVELS * paths[:, depth] + 1 + neighbours.reshape(count, -1)
        paths += self._roots
        rows = self._row_of[paths]
        if len(new := np.unique(paths[rows == 0])):
            self._row_of[new] = len(self._nodes) + np.arange(len(new))
            self._nodes = np.vstack([self._nodes, np.tile([0] * _STAY + [0.5], (len(new), 1))])
            rows = self._row_of[paths]
        return rows

    def _learn(self, rows: Array, levels: Array) -> float:
        flat = self._nodes.ravel()
        starts = rows.astype(np.int64) * self._nodes.shape[1]
        places = starts + levels, starts + _TOTAL, starts[:-1] + _STAY
        counts, totals, stays = map(flat.take, places)
        own, mixed = _predict(counts, totals, stays)
        self._frames += 1
        switch = 1 / (self._frames + 1)
        learnt = counts + 1, totals + 1, switch + (1 - 2 * switch) * stays * own[:-1] / mixed[:-1]
        for each, values in zip(places, learnt, strict=True):
            flat[each] = values
        return float(np.log(_predict(*learnt)[1][0] / mixed[0]).sum())


def _predict(counts: Array, totals: Array, stays: Array) -> tuple[Array, Array]:
    """Each node's own probability for its pixel's level, and its mixture with those below, [depths, pixels]."""
    own = (counts + 1 / LEVELS) / (totals + 1)
    mixed = own.copy()
    for depth in reversed(range(len(stays))):
        mixed[depth] = mixed[depth + 1] + stays[depth] * (own[depth] - mixed[depth + 1])
    return own, mixed


class CTS(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.forest = Forest(SIDE, SIDE)

    def visit(self, transitions: Transitions, generator: torch.Generator) -> Tensor:
        parts = grey_levels(transitions.after).split(_FRAMES_A_PASS)
        return pseudo_count_bonus(torch.tensor([gain for part in parts for gain in self.forest.gains(part.numpy())]))


def decayed_bonus(gains: Tensor, updates: int) -> Tensor:
    """1/√N, where N = 1/(e^(c·gain/√updates) - 1). A network's gains would not fade by themselves.

    N is at least 1, as the first gains are so large that no value would recover from their bonuses.
    """
    return (_GAIN_SCALE * gains / math.sqrt(updates)).expm1().clamp(0, 1).sqrt()


class Density(nn.Module):
    """Predicts each pixel from its place and from the pixels above it and to its left."""

    def __init__(self) -> None:
        super().__init__()
        self.earlier = nn.Buffer(torch.arange(_KERNEL**2).view(_KERNEL, _KERNEL) < _KERNEL**2 // 2)
        self.context = nn.Conv2d(1, _CHANNELS, _KERNEL)
        self.places = nn.Parameter(torch.zeros(LEVELS, SIDE, SIDE))
        self.output = nn.Conv2d(_CHANNELS, LEVELS, 1, bias=False)

    def forward(self, levels: Tensor) -> Tensor:
        """[batch, 42, 42] -> the log-probability of each level at each pixel, [batch, levels, 42, 42]"""
        pixels = levels[:, None] / (LEVELS / 2)
        context = conv2d(pixels, self.context.weight * self.earlier, self.context.bias, padding=_KERNEL // 2)
        logits: Tensor = self.output(context.relu()) + _PLACE_SPEED * self.places
        return logits.log_softmax(dim=1)

    def log_probabilities(self, levels: Tensor) -> Tensor:
        return self.forward(levels).gather(1, levels[:, None]).sum(dim=(1, 2, 3))


class PixelCNN(Bonus):
    def __init__(self, spaces: Spaces, settings: AgentSettings) -> None:
        super().__init__(spaces, settings)
        self.density = Density()
        # With momentum, most of a frame's gain would be the doing of earlier frames.
        self.optimizer = Optimizer(self, _LEARNING_RATE, momentum=0.0)

    def visit(self, transitions: Transitions, generator: torch.Generator) -> Tensor:
        levels = grey_levels(transitions.after)
        bonuses = torch.zeros(len(levels))
        for rows in minibatches(len(levels), generator, _FRAMES_AN_UPDATE):
            before = self.density.log_probabilities(levels[rows])
            self.optimizer.step(-before.mean())
            with torch.no_grad():
                gains = self.density.log_probabilities(levels[rows]) - before
            bonuses[rows] = decayed_bonus(gains, self.optimizer.updates)
        return bonuses
