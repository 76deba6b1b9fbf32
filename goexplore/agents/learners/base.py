"""What an agent needs from a learner."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from goexplore.agents.networks import Network
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.rollout import Experience, RolloutBatch
from goexplore.agents.settings import AgentSettings

ExtraLoss = Callable[[], Tensor | float]


class Learner(nn.Module):
    descent: Optimizer  # every learner that can robustify has one

    def __init__(self, network: Network, settings: AgentSettings) -> None:
        super().__init__()
        self.network, self._settings = network, settings

    def learn(self, played: RolloutBatch, bonuses: Tensor, extra_loss: ExtraLoss, generator: torch.Generator) -> None:
        raise NotImplementedError

    def keep_demonstration(self, experience: Experience) -> None:
        """Only a learner that replays has a use for it."""

    def epsilon(self, steps: int) -> float:
        """The share of random actions, after so many steps."""
        return 0
