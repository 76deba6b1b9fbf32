"""What is needed to start an episode at any step of a demonstration, and to follow it from there."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goexplore.envs.simulator import Bytes
from robustify.demos.cells import Landmarks, Place

_SHORTEST_WAIT = 6  # steps. Walking through a place takes fewer.


class Shortcut(NamedTuple):
    """A quicker way from a demonstration's state at step `first` to the reward that it wins at step `last`."""

    first: int
    last: int
    actions: bytes


class RewardSegment(NamedTuple):
    """The way from one reward to the next. Progress counts steps from the game's start, without loops and waits."""

    last: int  # the step
    points: float  # won at its end
    end: int  # the progress there
    places: dict[Place, int]  # the progress at each
    longest_lull: int  # the most steps between two signs of progress
    costs_a_life: bool


class PreparedDemo(NamedTuple):
    """Index t is the state after t steps."""

    actions: NDArray[Any]  # [length, ...], as an agent gives them
    rewards: NDArray[np.float64]  # [length]
    snapshots: list[bytes]
    glances: Bytes
    areas: list[str]
    progress: list[int]
    legs: list[RewardSegment]
    landmarks: Landmarks
    greatest_return: float = 0  # outside Atari: discounted, and without its sign

    @property
    def length(self) -> int:
        return len(self.actions)

    @property
    def has_landmarks(self) -> bool:
        return bool(self.landmarks)

    @property
    def is_race(self) -> bool:
        """No points can be won, so the aim is to finish the game having lost few."""
        return not (self.rewards > 0).any()

    def views(self, steps: NDArray[np.int64], depth: int) -> Bytes:
        """[steps, depth, ...]"""
        return self.glances.take(steps[:, None] + np.arange(1 - depth, 1), axis=0, mode="clip")

    def last_actions(self, steps: NDArray[np.int64]) -> NDArray[Any]:
        return np.concatenate([np.zeros_like(self.actions[:1]), self.actions])[steps]

    def is_waiting(self) -> NDArray[np.bool_]:
        """[length]: no progress has been made for a while. Only landmarks can tell."""
        furthest = np.maximum.accumulate(self.progress[:-1])
        earlier = furthest.take(np.arange(self.length) - _SHORTEST_WAIT, mode="clip")
        return np.asarray((furthest == earlier) & self.has_landmarks)

    def step_at(self, progress: int) -> int:
        """The first that has come so far."""
        return int(np.searchsorted(np.maximum.accumulate(self.progress), progress))

    def stage_ends(self, least_steps: int) -> list[int]:
        """Steps that an episode can tell it has matched: rewards, and with landmarks any other."""
        ends, is_new = [0], np.diff(np.maximum.accumulate(self.progress), prepend=0) > 0
        for step in range(1, self.length) if self.has_landmarks else [leg.last for leg in self.legs]:
            if step - ends[-1] >= least_steps and 2 * (self.length - step) >= least_steps and is_new[step]:
                ends.append(step)
        return [*ends[1:], self.length]


def discounted_returns(rewards: NDArray[np.float64], discount: float) -> NDArray[np.float64]:
    returns = rewards.astype(float)
    for step in reversed(range(len(returns) - 1)):
        returns[step] += discount * returns[step + 1]
    return returns


def reward_unit(courses: Sequence[PreparedDemo]) -> float:
    """The median of the points won, or in a race all of those lost. Outside Atari, what makes values reach 1."""
    if greatest := max(course.greatest_return for course in courses):
        return greatest
    rewards = np.concatenate([course.rewards for course in courses])
    return float(np.median(rewards[rewards > 0]) if (rewards > 0).any() else -rewards.sum() / len(courses) or 1)
