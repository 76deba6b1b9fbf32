"""The saved policy is a moving average of the network's weights, as the last few updates are mostly noise."""

from collections.abc import Sequence
from functools import partial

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
        """Call this once `module` has been loaded. It says whether that had lost a buffer, as release 2's may."""
        self.n_averaged.fill_(updates)
        has_lost_one = False
        for theirs, ours in zip(network.buffers(), self.module.buffers(), strict=True):
            has_lost_one |= bool(theirs.any() and not ours.any())
            ours.copy_(theirs)
        return has_lost_one
