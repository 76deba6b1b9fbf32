"""The steps that `solve` imitates."""

import math
from collections import deque
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor, nn

from goexplore.agents.networks import Network
from goexplore.agents.optimizer import State
from goexplore.agents.spaces import Observation, concatenate, tree_map
from goexplore.training.checkpoint import arrays_of, tensors_of
from goexplore.training.imitation import imitate
from robustify.solving.episodes import Examples

_SAMPLES = 64  # in each update
_MOST_BYTES = 100_000_000


class ImitationBuffer(nn.Module):
    """The latest examples, up to a number of steps. It is a module so that a checkpoint can hold it."""

    _all: Examples | None  # the episodes joined, once that has been needed

    def __init__(self, most_steps: int) -> None:
        super().__init__()
        self._most_steps = most_steps
        self.clear()

    def __len__(self) -> int:
        return self._steps

    @property
    def whole(self) -> Examples:
        self._all = self._all or concatenate(self._episodes)
        return self._all

    def clear(self) -> None:
        self._episodes = deque[Examples]()
        self._steps = 0
        self._all = None

    def add(self, examples: Examples) -> None:
        self._episodes.append(examples)
        self._steps += len(examples.actions)
        self._all = None
        most_steps = min(self._most_steps, _MOST_BYTES // examples.obs.frames[0].nbytes)
        while self._steps > most_steps and len(self._episodes) > 1:
            self._steps -= len(self._episodes.popleft().actions)

    def draw(self, rng: np.random.Generator, whole_episodes: bool) -> Examples:
        if not whole_episodes:
            return tree_map(itemgetter(rng.integers(self._steps, size=_SAMPLES)), self.whole)
        count = math.ceil(_SAMPLES * len(self._episodes) / self._steps)
        return concatenate([self._episodes[at] for at in rng.integers(len(self._episodes), size=count)])

    def get_extra_state(self) -> State:
        state = {"lengths": torch.tensor([len(each.actions) for each in self._episodes], dtype=torch.long)}
        return state | tensors_of(self.whole) | tensors_of(self.whole.obs) if self._episodes else state

    def set_extra_state(self, state: State) -> None:
        self.clear()
        first = 0
        for length in state["lengths"].tolist():
            episode = {name: each[first : first + length].clone() for name, each in state.items()}
            self.add(arrays_of(Examples, episode, obs=arrays_of(Observation, episode)))
            first += length


def imitation_loss(
    network: Network, weighted: list[tuple[ImitationBuffer, float]], margin: float, rng: np.random.Generator
) -> Tensor:
    """The sum of each buffer's mean loss, times its weight."""
    drawn = [buffer.draw(rng, whole_episodes=bool(network.spaces.memory)) for buffer, _ in weighted]
    obs, actions, *_ = concatenate(drawn)
    losses = imitate(network, obs, actions, margin).split([len(each.actions) for each in drawn])
    return torch.stack([weight * each.mean() for each, (_, weight) in zip(losses, weighted, strict=True)]).sum()
