"""Double DQN (van Hasselt et al., 2016) with n-step returns."""

import math
from copy import deepcopy

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from goexplore.agents.descent import Descent
from goexplore.agents.experience import Experience, Round
from goexplore.agents.learners import ExtraLoss, Learner
from goexplore.agents.networks import Network
from goexplore.agents.replay import Batch, Replay
from goexplore.agents.settings import AgentSettings

_DEMONSTRATED_SHARE = 1 / 16  # of a batch


def double_targets(returns: Tensor, discounts: Tensor, choosing: Tensor, valuing: Tensor) -> Tensor:
    """One network's action values [batch, actions] choose the later action, and the other's value it."""
    return returns + discounts * valuing.gather(1, choosing.argmax(dim=1, keepdim=True)).squeeze(1)


def epsilon_at(steps: int, settings: AgentSettings) -> float:
    to_go = max(1 - steps / settings.epsilon_steps, 0) if settings.epsilon_steps else 0
    return settings.epsilon + (1 - settings.epsilon) * to_go


class DQN(Learner):
    def __init__(self, network: Network, settings: AgentSettings) -> None:
        super().__init__(network, settings)
        self.target = deepcopy(network).requires_grad_(False)
        self.descent = Descent(network.parameters(), settings.learning_rate)
        self.replay = self._replay(settings.replay_size)
        self._demonstrated: list[Replay] = []  # in a list, as a job that holds its demonstrations need not save them

    def epsilon(self, steps: int) -> float:
        return epsilon_at(steps, self._settings)

    def keep_demonstration(self, experience: Experience) -> None:
        """Part of every batch then comes from it (Hester et al., 2018)."""
        replay = self._replay(2 * experience.actions.numel() + 100)
        replay.add(experience)
        self._demonstrated = [replay]

    def learn(self, played: Round, bonuses: Tensor, extra_loss: ExtraLoss, generator: torch.Generator) -> None:
        """A bonus is stored as it was paid. Counting or scoring old steps again would cost as much as the update."""
        settings, experience = self._settings, played.experience
        if not len(self.replay):  # the network may have been prepared since the target was made
            self.target.load_state_dict(self.network.state_dict())
        self.replay.add(experience._replace(rewards=experience.rewards + bonuses))
        for _ in range(math.ceil(bonuses.numel() * settings.replay_ratio / settings.batch_size)):
            if self.descent.updates % settings.target_period == 0:
                self.target.load_state_dict(self.network.state_dict())
            self.descent.step(self._loss(self._sample(generator), generator) + extra_loss())

    def _replay(self, size: int) -> Replay:
        return Replay(self.network.spaces, size, self._settings.discount, self._settings.n_steps)

    def _sample(self, generator: torch.Generator) -> Batch:
        size = self._settings.batch_size
        shown = int(size * _DEMONSTRATED_SHARE) * len(self._demonstrated)
        batch = self.replay.sample(size - shown, generator)
        for replay in self._demonstrated:
            batch = Batch(*map(torch.cat, zip(batch, replay.sample(shown, generator), strict=True)))
        return Batch(*(column.to(self.network.device) for column in batch))

    def _loss(self, batch: Batch, generator: torch.Generator) -> Tensor:
        def action_values(network: Network, views: Tensor, last_actions: Tensor) -> Tensor:
            network.redraw(generator)  # each of the three passes has noise of its own
            return network(views, last_actions)[0]  # type: ignore[no-any-return]

        with torch.no_grad():
            later = (action_values(each, *batch[-2:]) for each in (self.network, self.target))
            targets = double_targets(batch.returns, batch.discounts, *later)
        taken = action_values(self.network, batch.views, batch.last_actions).gather(1, batch.actions[:, None])
        return huber_loss(taken.squeeze(1), targets)
