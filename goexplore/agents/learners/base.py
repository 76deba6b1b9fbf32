"""What an agent needs from a learner."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from goexplore.agents.networks import Network
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import RolloutBatch

ImitationLoss = Callable[[], Tensor] | None
Metrics = dict[str, Tensor]  # under CleanRL's names, without their prefix `losses/`

_MASK_LEARNING_RATE = 3e-3
_MASK_BATCH = 64


class Learner(nn.Module):
    optimizer: Optimizer  # Every learner that can robustify has one.
    reward_unit = 1.0  # The agent changes it between updates, so rewards are divided by it only when they are used.

    def __init__(self, network: Network, settings: AgentSettings) -> None:
        super().__init__()
        self.network = network
        self._settings = settings
        if network.mask_model:
            self.mask_optimizer = Optimizer(network.mask_model, _MASK_LEARNING_RATE)

    def learn(self, batch: RolloutBatch, imitation: ImitationLoss, generator: torch.Generator) -> Metrics:
        raise NotImplementedError

    def learn_masks(self, batch: RolloutBatch, generator: torch.Generator) -> None:
        """Judge the network's mask model on these steps, and then train it on them."""
        if not (model := self.network.mask_model):
            return
        fields = batch.obs.frames, batch.obs.action_mask, batch.dones
        frames, masks, dones = (field.flatten(0, 1).to(self.network.device) for field in fields)
        model.judge(frames, masks, dones)
        for rows in torch.randperm(len(frames), generator=generator).split(_MASK_BATCH):
            self.mask_optimizer.step(binary_cross_entropy_with_logits(model(frames[rows]), masks[rows].float()))

    def keep_demonstration(self, batch: RolloutBatch) -> None:
        """Only a learner with a replay buffer has a use for it."""

    def epsilon(self, steps: int) -> float:
        """The share of random actions, after so many steps."""
        return 0

    def _step(self, loss: Tensor, imitation: ImitationLoss) -> Metrics:
        if imitation is None:
            return {"grad_norm": self.optimizer.step(loss)}
        imitation_loss = imitation()
        return {"imitation_loss": imitation_loss, "grad_norm": self.optimizer.step(loss + imitation_loss)}
