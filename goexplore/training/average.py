"""The saved policy is a moving average of the network's weights, as the last few updates are mostly noise."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from goexplore.agents.networks import Network


def _move(span: int, averages: Sequence[Tensor], weights: Sequence[Tensor], updates: Tensor | int) -> None:
    """Early on the average reaches back over only a fifth of the updates, so as not to lag."""
    share = 1 / min(span, 1 + (int(updates) + 1) / 5)
    for average, weight in zip(averages, weights, strict=True):
        average.lerp_(weight, share)


class WeightAverage(AveragedModel):
    """Over about `span` updates. Buffers, such as the usual screen, are copied from the network."""

    module: Network

    def __init__(self, network: Network, span: int) -> None:
        super().__init__(network, multi_avg_fn=partial(_move, span))
        self.requires_grad_(False)

    def resume(self, network: Network, updates: int) -> bool:
        """Call this once `module` has been loaded. It says whether that lacked buffers, as release 2's may."""
        self.n_averaged.fill_(updates)
        return copy_buffers(network, self.module)


def copy_buffers(source: Network, target: Network) -> bool:
    """Says whether any of them differed."""
    differed = False
    for theirs, ours in zip(source.buffers(), target.buffers(), strict=True):
        differed |= not torch.equal(theirs.cpu(), ours.cpu())
        ours.copy_(theirs)
    return differed
