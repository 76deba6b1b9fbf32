"""Self-imitation of the legs that the policy has yet to learn, or has forgotten."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from goexplore.agents.learners.base import ImitationLoss
from goexplore.agents.networks import Network, as_tensors
from goexplore.agents.spaces import stack
from goexplore.training.returning.env import Episode, Example, Leg

_LEGS_KEPT, _SAMPLES = 4000, 64
_PASSES_UNTIL_LEARNT = 8


class Imitation:
    def __init__(self) -> None:
        self._examples: dict[Leg, Sequence[Example]] = {}  # the latest of each, oldest first
        self.passes_left: dict[Leg, int] = {}  # for those that are imitated

    def note(self, episode: Episode, improved: Collection[bytes]) -> None:
        """A leg is imitated once exploring has improved a cell by it, or a return has got stuck on it.

        Where most routes go one way, a policy comes to ignore its goal, and would never try the other way by itself.
        """
        if episode.stuck_on:
            self.passes_left[episode.stuck_on] = _PASSES_UNTIL_LEARNT
        for before, visit in pairwise(episode.visits):
            if not visit.examples:
                continue
            leg = before.cell.key.hex(), visit.cell.key.hex()
            self._examples.pop(leg, None)
            self._examples[leg] = visit.examples
            if visit.is_explored and visit.cell.key in improved:
                self.passes_left[leg] = _PASSES_UNTIL_LEARNT
            elif not visit.is_explored and (left := self.passes_left.pop(leg, 1) - 1):
                self.passes_left[leg] = left
        for leg in list(self._examples)[:-_LEGS_KEPT]:
            del self._examples[leg]

    def loss(self, network: Network, weight: float, rng: np.random.Generator) -> ImitationLoss:
        """For each minibatch of one update."""
        legs = [self._examples[leg] for leg in self.passes_left if leg in self._examples]
        return (lambda: weight * _sampled_loss(legs, network, rng)) if legs and weight else None


def _sampled_loss(legs: Sequence[Sequence[Example]], network: Network, rng: np.random.Generator) -> Tensor:
    drawn, spaces = (legs[at] for at in rng.integers(len(legs), size=_SAMPLES)), network.spaces
    observations, actions = zip(*(leg[int(rng.integers(len(leg)))] for leg in drawn), strict=True)
    targets = np.array(actions) if spaces.is_continuous else np.eye(spaces.action_count)[list(actions)]
    obs = as_tensors(stack(observations), network.device)
    losses, _ = network.imitate(obs, torch.tensor(targets, dtype=torch.float32, device=network.device), margin=0)
    return losses.mean()
