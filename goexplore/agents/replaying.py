"""What DQN and SAC share: a memory, demonstrations beside it, and a target network that lags."""

import math
from copy import deepcopy

import torch

from goexplore.agents.experience import Experience, Round
from goexplore.agents.learners import ExtraLoss, Learner
from goexplore.agents.networks import Network
from goexplore.agents.replay import Batch, Replay
from goexplore.agents.settings import AgentSettings

_DEMONSTRATED_SHARE = 1 / 16  # of a batch


class Replaying(Learner):
    def __init__(self, network: Network, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.target = deepcopy(network).requires_grad_(False)
        self._masks = settings.members if settings.posterior == "ensemble" else 0
        self.replay = self._replay(settings.replay_size)
        self._demonstrated: list[Replay] = []  # in a list, as a job that holds its demonstrations need not save them

    def keep_demonstration(self, experience: Experience) -> None:
        """Part of every batch then comes from it (Hester et al., 2018)."""
        replay = self._replay(2 * experience.ends.numel() + 100)
        replay.add(experience)
        self._demonstrated = [replay]

    def learn(self, played: Round, bonuses: torch.Tensor, extra_loss: ExtraLoss, generator: torch.Generator) -> None:
        """A bonus is stored as it was paid. Counting or scoring old steps again would cost as much as the update."""
        settings, experience = self._settings, played.experience
        if not len(self.replay):  # the network may have been prepared since the target was made
            self.target.load_state_dict(self.network.state_dict())
        masks = torch.rand(bonuses.numel(), self._masks, generator=generator) < settings.mask_share
        self.replay.add(experience._replace(rewards=experience.rewards + bonuses), masks.numpy())
        for _ in range(math.ceil(bonuses.numel() * settings.replay_ratio / settings.batch_size)):
            self._update(extra_loss, generator)

    def _update(self, extra_loss: ExtraLoss, generator: torch.Generator) -> None:
        raise NotImplementedError

    def _replay(self, size: int) -> Replay:
        return Replay(self.network.spaces, size, self._settings.discount, self._settings.n_steps, self._masks)

    def _sample(self, generator: torch.Generator) -> Batch:
        size = self._settings.batch_size
        shown = int(size * _DEMONSTRATED_SHARE) * len(self._demonstrated)
        batch = self.replay.sample(size - shown, generator)
        for replay in self._demonstrated:
            batch = Batch(*map(torch.cat, zip(batch, replay.sample(shown, generator), strict=True)))
        return batch.to(self.network.device)
