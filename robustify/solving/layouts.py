"""The layouts that have been searched: where episodes start along their solutions, and what is imitated."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from archive.trajectories import Actions
from goexplore.agents.networks import Network, as_tensors
from goexplore.agents.spaces import concatenate, tree_map
from robustify.solving.episodes import Examples, Solution
from robustify.solving.worker import Start

_SAMPLES = 64  # in each update
_MOST_BYTES = 100_000_000
_NEWEST_LAYOUTS = 64  # that episodes start in. An older one may be beyond the policy for good.


@dataclass
class Layout:
    """But for the last, the fields are a row of the database."""

    id: int
    seed: int
    found_at: int
    frames: int
    cells: int
    is_solved: bool
    score: float
    length: int
    actions: Actions
    start: int  # the step from which episodes begin. -1: the policy has succeeded from the first.
    solution: Solution | None = None

    def row(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "solution"}

    def move(self, step: int, succeeded: bool) -> None:
        """The backward algorithm: two starts back after a success, and one on after a failure."""
        if self.solution and step == self.start:
            steps = [-1, *self.solution.starts]
            at = steps.index(step)
            self.start = steps[max(at - 2, at > 1) if succeeded else min(at + 1, len(steps) - 1)]


def draw_starts(layouts: Iterable[Layout], count: int, rng: np.random.Generator) -> list[Start]:
    unmastered = [(each, each.solution) for each in layouts if each.solution and each.start >= 0][-_NEWEST_LAYOUTS:]
    drawn = (unmastered[at] for at in rng.permutation(len(unmastered))[:count])
    return [Start(each.id, each.start, each.length - each.start, way.starts[each.start]) for each, way in drawn]


class ImitationBuffer:
    """The latest examples, up to a number of steps."""

    def __init__(self, most_steps: int) -> None:
        self._most_steps, self._steps, self._episodes = most_steps, 0, deque[Examples]()
        self._all: Examples | None = None

    def __len__(self) -> int:
        return self._steps

    @property
    def whole(self) -> Examples:
        self._all = self._all or concatenate(self._episodes)
        return self._all

    def add(self, examples: Examples) -> None:
        self._episodes.append(examples)
        self._steps, self._all = self._steps + len(examples.actions), None
        most_steps = min(self._most_steps, _MOST_BYTES // examples.obs.frames[0].nbytes)
        while self._steps > most_steps and len(self._episodes) > 1:
            self._steps -= len(self._episodes.popleft().actions)

    def draw(self, rng: np.random.Generator, whole_episodes: bool) -> Examples:
        if not whole_episodes:
            return tree_map(itemgetter(rng.integers(self._steps, size=_SAMPLES)), self.whole)
        count = math.ceil(_SAMPLES * len(self._episodes) / self._steps)
        return concatenate([self._episodes[at] for at in rng.integers(len(self._episodes), size=count)])


def imitate(network: Network, examples: Examples, margin: float) -> Tensor:
    """A loss for each step."""
    obs, actions, *_ = as_tensors(examples, network.device)
    if not network.spaces.is_continuous:
        actions = torch.nn.functional.one_hot(actions, network.spaces.action_count).float()
    return network.imitate(obs, actions, margin)[0]


def imitation_loss(
    network: Network, weighted: list[tuple[ImitationBuffer, float]], margin: float, rng: np.random.Generator
) -> Tensor:
    """The sum of each buffer's mean loss, times its weight."""
    drawn = [buffer.draw(rng, whole_episodes=bool(network.spaces.memory)) for buffer, _ in weighted]
    losses = imitate(network, concatenate(drawn), margin).split([len(each.actions) for each in drawn])
    return torch.stack([weight * each.mean() for each, (_, weight) in zip(losses, weighted, strict=True)]).sum()
