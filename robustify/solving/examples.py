"""The steps that `solve` imitates."""

import math
from collections import deque
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from goexplore.agents.optimizer import State
from goexplore.agents.spaces import Array, Observation, concatenate, tree_map
from goexplore.training.checkpoint import arrays_of, tensors_of
from goexplore.training.imitation import SAMPLES, WeightedExamples
from robustify.demo import Demo

_MOST_BYTES = 100_000_000


class Examples(NamedTuple):
    """The steps of one episode, or of several in a row."""

    obs: Observation
    actions: Array  # as an agent gives them
    achieved_goals: Any = None  # [steps, goal]: before each action, where observations have goals
    steps_left: Any = None  # after each, in its episode

    @classmethod
    def of(cls, obs: Observation, actions: Array, achieved_goals: Array | None) -> Self:
        """One episode, in which each step has the action before it among these as its last."""
        steps = np.arange(len(actions))
        last_actions = np.concatenate([np.zeros_like(actions[:1]), actions[:-1]])
        return cls(obs._replace(last_action=last_actions, follows=steps > 0), actions, achieved_goals, steps[::-1])

    @classmethod
    def of_demo(cls, demo: Demo) -> Self:
        achieved_goals = None if demo.achieved_goals is None else demo.achieved_goals[:-1]
        return cls.of(demo.observations(np.arange(demo.length)), demo.actions, achieved_goals)


class ExampleBuffer(nn.Module):
    """The latest episodes, up to a number of steps. It is a module so that a checkpoint can hold it."""

    _all: Examples | None  # the episodes joined, once that has been needed

    def __init__(self, most_steps: int, draws_episodes: bool = False) -> None:
        """A network with a memory needs whole episodes."""
        super().__init__()
        self._most_steps = most_steps
        self._draws_episodes = draws_episodes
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

    def draw(self, weight: float, rng: np.random.Generator) -> WeightedExamples:
        if self._draws_episodes:
            count = math.ceil(SAMPLES * len(self._episodes) / self._steps)
            drawn = concatenate([self._episodes[at] for at in rng.integers(len(self._episodes), size=count)])
        else:
            drawn = tree_map(itemgetter(rng.integers(self._steps, size=SAMPLES)), self.whole)
        return WeightedExamples.alike(drawn.obs, drawn.actions, weight)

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
