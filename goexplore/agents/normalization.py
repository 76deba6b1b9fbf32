"""Running statistics, for putting observations and bonuses on a known scale."""

import torch
from torch import Tensor, nn

from goexplore.agents.optimizer import State


class RunningMeanStd(nn.Module):
    """The mean and variance of all the rows so far (Chan et al., 1979)."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.zeros(shape))

    @property
    def deviation(self) -> Tensor:
        return (self.variance + 1e-12).sqrt()

    def add(self, rows: Tensor) -> None:
        self.count += len(rows)
        mean = rows.mean(dim=0)
        share, shift = len(rows) / self.count, mean - self.mean
        self.mean += share * shift
        self.variance.lerp_((rows - mean).square().mean(dim=0), share).add_(share * (1 - share) * shift.square())


class ReturnNormalizer(nn.Module):
    """Divides rewards or bonuses by the deviation of their discounted sum in each environment (Burda et al., 2019)."""

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self._gamma, self._sums, self.moments = gamma, torch.zeros(1), RunningMeanStd()

    def forward(self, rewards: Tensor) -> Tensor:
        """[steps, envs]"""
        history = []
        for row in rewards:
            self._sums = self._gamma * self._sums + row
            history.append(self._sums)
        self.moments.add(torch.cat(history))
        # After a single step all sums may be alike, and dividing by their rounding errors would pay a fortune.
        has_spread = self.moments.variance > 1e-10 * self.moments.mean.square()
        return rewards * has_spread / self.moments.deviation

    def get_extra_state(self) -> State:
        return {"sums": self._sums}

    def set_extra_state(self, state: State) -> None:
        self._sums = state["sums"]
