"""Running statistics, for putting observations, rewards and bonuses on a known scale."""

import torch
from torch import Tensor, nn
from torch.nn import Buffer

from goexplore.agents.optimizer import State

_USUAL_STEPS = 10  # The rewards of so many usual steps make one unit.
_HOPEFUL_STEPS = 200_000  # Until then, a hopeful agent takes its least reward for less than it seems.


class RunningMeanStd(nn.Module):
    """The mean and variance of all the rows so far (Chan et al., 1979)."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.count = Buffer(torch.tensor(0))
        self.mean = Buffer(torch.zeros(shape))
        self.variance = Buffer(torch.zeros(shape))

    @property
    def deviation(self) -> Tensor:
        return (self.variance + 1e-12).sqrt()

    def add(self, rows: Tensor) -> None:
        share = len(rows) / self.count.add_(len(rows))
        mean = rows.mean(dim=0)
        shift = mean - self.mean
        self.mean.add_(share * shift)
        self.variance.lerp_((rows - mean).square().mean(dim=0), share).add_(share * (1 - share) * shift.square())


class ReturnNormalizer(nn.Module):
    """Divides rewards or bonuses by the deviation of their discounted sum in each environment (Burda et al., 2019)."""

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self._gamma = gamma
        self._sums = torch.zeros(1)
        self.moments = RunningMeanStd()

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


def _total() -> Tensor:
    return Buffer(torch.zeros((), dtype=torch.float64))


class RewardUnit(nn.Module):
    """The number of points that a learner takes for a reward of 1. It is in proportion to the task's rewards.

    The unit is the largest gain, a usual reward, or what ten usual steps pay or cost, whichever is the most.

    A small and frequent reward may be only the cost of moving, or a decoy, and a way of exploring must outweigh it
    until the prize is found. So for a hopeful agent the least reward sets a floor, which falls as the agent plays.
    """

    def __init__(self, is_hopeful: bool) -> None:
        super().__init__()
        self._is_hopeful = is_hopeful
        self.expected_gain = 0.0  # that a job has reason to count on, though no step has won it yet
        self.steps = _total()
        self.episodes = _total()
        self.rewarded_steps = _total()  # those whose reward was not 0
        self.summed_roots = _total()  # of the rewards' sizes
        self.largest_gain = _total()
        self.least_size = _total()
        self.first_count = _total()  # `_usual_count`, when it was first above 0

    @property
    def points(self) -> float:
        if not self.rewarded_steps:
            return 1
        # The mean is taken of square roots, so that a rare large penalty does not make the other rewards vanish.
        usual_size = (self.summed_roots / self.rewarded_steps).square()
        floor = self._is_hopeful * self.least_size * self.first_count * _HOPEFUL_STEPS / self.steps
        gain = max(float(self.largest_gain), self.expected_gain)
        return max(gain, *map(float, [usual_size, usual_size * self._usual_count, floor]))

    def add(self, rewards: Tensor, dones: Tensor) -> None:
        sizes = rewards[rewards != 0].abs().double()
        self.steps += rewards.numel()
        self.episodes += dones.sum()
        self.rewarded_steps += len(sizes)
        self.summed_roots += sizes.sqrt().sum()
        self.largest_gain.clamp_(min=rewards.max())
        if not len(sizes):
            return
        if not self.first_count:
            self.first_count = self._usual_count
            self.least_size = sizes.min()
        self.least_size.clamp_(max=sizes.min())

    @property
    def _usual_count(self) -> Tensor:
        """The mean number of rewards in ten steps, or in an episode if that is shorter."""
        return self.rewarded_steps / self.episodes.maximum(self.steps / _USUAL_STEPS)
