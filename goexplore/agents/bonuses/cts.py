"""Pseudo-counts (Bellemare et al., 2016) from context tree switching (Veness et al., 2012), for all pixels at once."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from goexplore.agents.bonuses.base import Bonus, Transitions
from goexplore.agents.bonuses.inputs import LEVELS, SIDE, grey_levels
from goexplore.agents.optimizer import State
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces

_NEIGHBOURS = ((0, -1), (-1, 0), (-1, -1), (-1, 1))  # (down, across): the context at each depth of a tree
_NODES_A_TREE = sum(LEVELS**depth for depth in range(len(_NEIGHBOURS) + 1))
_TOTAL, _STAY = LEVELS, LEVELS + 1  # a node's columns, after its count of each level
_LARGEST_GAIN = 25


def pseudo_count_bonus(gains: Tensor) -> Tensor:
    """1/√(N + 0.01), where N = 1/(e^gain - 1) and the gain is what seeing a frame adds to its log-probability."""
    return (1 / gains.clamp(0, _LARGEST_GAIN).expm1() + 0.01).rsqrt()


class Forest(nn.Module):
    """A tree for each pixel. A node mixes its own estimate with its child's, by its weight on staying."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self._roots = np.arange(height * width) * _NODES_A_TREE
        self._row_of = np.zeros(height * width * _NODES_A_TREE, np.int32)  # few nodes are ever met; 0 until then
        self._nodes = np.zeros((1, LEVELS + 2))
        self._frames = 0

    def gains(self, frames: NDArray[np.int64]) -> list[float]:
        """Learn these frames [batch, height, width] in turn."""
        return [self._learn(rows, frame.ravel()) for rows, frame in zip(self._paths(frames), frames, strict=True)]

    def get_extra_state(self) -> State:
        met = np.flatnonzero(self._row_of)
        nodes = self._nodes[self._row_of[met]]
        return {"met": torch.from_numpy(met), "nodes": torch.from_numpy(nodes), "frames": torch.tensor(self._frames)}

    def set_extra_state(self, state: State) -> None:
        self._row_of[:] = 0
        self._row_of[state["met"].numpy()] = np.arange(1, len(state["met"]) + 1)
        self._nodes, self._frames = np.vstack([self._nodes[:1], state["nodes"].numpy()]), int(state["frames"])

    def _paths(self, frames: NDArray[np.int64]) -> NDArray[np.int32]:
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

    def _learn(self, rows: NDArray[np.int32], levels: NDArray[np.int64]) -> float:
        flat, starts = self._nodes.ravel(), rows.astype(np.int64) * self._nodes.shape[1]
        places = starts + levels, starts + _TOTAL, starts[:-1] + _STAY
        counts, totals, stays = (flat.take(each) for each in places)
        own, mixed = _predict(counts, totals, stays)
        self._frames += 1
        switch = 1 / (self._frames + 1)
        learnt = counts + 1, totals + 1, switch + (1 - 2 * switch) * stays * own[:-1] / mixed[:-1]
        for each, values in zip(places, learnt, strict=True):
            flat[each] = values
        return float(np.log(_predict(*learnt)[1][0] / mixed[0]).sum())


def _predict(counts: NDArray[Any], totals: NDArray[Any], stays: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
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
        parts = grey_levels(transitions.after).split(256)  # bounds the memory that their paths take
        return pseudo_count_bonus(torch.tensor([gain for part in parts for gain in self.forest.gains(part.numpy())]))
