"""The steps that `solve` imitates."""

import math
from collections import deque
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from goexplore.agents.optimizer import State
from goexplore.agents.spaces import Array, Observation, tree_map
from goexplore.training.checkpoint import arrays_of, tensors_of
from goexplore.training.imitation import SAMPLES, WeightedExamples
from robustify.demo import Demo

_MOST_BYTES = 500_000_000
_WHOLE_SHARE = 1 / 3  # of the draws, for a network with a memory


class Examples(NamedTuple):
    """The steps of one episode, or of several in a row."""

    obs: Observation
    actions: Array  # as an agent gives them
    achieved_goals: Any = None  # [steps, ...]: the environment's, before each action, where observations have goals
    steps_left: Any = None  # after each, in its episode
    as_desired: Any = None  # [steps, width]: what a frame would show of the achieved goal, if it were the desired one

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
    """A ring of the latest episodes, up to a number of steps. It is a module so that a checkpoint can hold it."""

    _ring: Examples

    def __init__(self, most_steps: int, draws_episodes: bool = False) -> None:
        """A memory needs whole episodes. All else learns better from a mix of steps, each with an empty memory."""
        super().__init__()
        self._size = most_steps
        self._draws_episodes = draws_episodes
        self.clear()

    def __len__(self) -> int:
        return self._end - self._episodes[0].start if self._episodes else 0

    def __getitem__(self, rows: Array) -> Examples:
        """A copy of those steps, which count from the oldest."""
        return tree_map(itemgetter(self._places(rows)), self._ring)

    def column(self, name: str, rows: Array) -> Any:
        """One field of those steps."""
        return getattr(self._ring, name)[self._places(rows)]

    def clear(self) -> None:
        self._episodes = deque[range]()  # of steps, counted from the first that was ever added
        self._end = 0

    def add(self, examples: Examples) -> None:
        """Of an episode that is longer than the ring, only the end is kept."""
        if not self._episodes:
            self._size = min(self._size, _MOST_BYTES // examples.obs.frames[0].nbytes)
            self._ring = tree_map(lambda field: np.zeros((self._size, *field.shape[1:]), field.dtype), examples)
        examples = tree_map(itemgetter(slice(-self._size, None)), examples)
        steps = range(self._end, self._end + len(examples.actions))
        places = np.array(steps) % self._size
        tree_map(lambda column, field: column.__setitem__(places, field), self._ring, examples)
        self._ring.obs.follows[places[0]] = False
        self._episodes.append(steps)
        self._end = steps.stop
        while len(self) > self._size:
            self._episodes.popleft()

    def draw(self, weight: float, rng: np.random.Generator) -> WeightedExamples:
        if self._draws_episodes and rng.random() < _WHOLE_SHARE:
            count = math.ceil(SAMPLES * len(self._episodes) / len(self))
            episodes = (self._episodes[at] for at in rng.integers(len(self._episodes), size=count))
            drawn = self[
                np.concatenate([np.arange(each.start, each.stop) for each in episodes]) - self._episodes[0].start
            ]
        else:
            drawn = self[rng.integers(len(self), size=SAMPLES)]
        return WeightedExamples.alike(drawn.obs, drawn.actions, weight)

    def _places(self, rows: Array) -> Array:
        return np.asarray((self._episodes[0].start + rows) % self._size)

    def get_extra_state(self) -> State:
        state = {"lengths": torch.tensor(list(map(len, self._episodes)), dtype=torch.long)}
        if not self._episodes:
            return state
        whole = self[np.arange(len(self))]
        return state | tensors_of(whole) | tensors_of(whole.obs)

    def set_extra_state(self, state: State) -> None:
        self.clear()
        first = 0
        for length in state["lengths"].tolist():
            episode = {name: each[first : first + length] for name, each in state.items()}
            self.add(arrays_of(Examples, episode, obs=arrays_of(Observation, episode)))
            first += length
