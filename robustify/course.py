"""A demonstration, played once, with what is needed to start an episode at any of its steps and to follow it."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archive.actions import Actions
from goexplore.cells.base import DYING, Dying
from goexplore.envs.atari import NOOP, Atari
from goexplore.envs.simulator import Bytes
from goexplore.policies.senses import Senses
from robustify.landmarks import Landmarks, Place, steps_to_go

_SHORTEST_WAIT = 6  # steps. Walking through a place takes fewer.


class Shortcut(NamedTuple):
    """A quicker way from a demonstration's state at step `first` to the reward that it wins at step `last`."""

    first: int
    last: int
    actions: bytes


class Leg(NamedTuple):
    """The way from one reward to the next. Progress counts steps from the game's start, without loops and waits."""

    last: int  # the step
    points: float  # won at its end
    end: int  # the progress there
    places: dict[Place, int]  # the progress at each
    longest_lull: int  # the most steps between two signs of progress
    costs_a_life: bool


class Course(NamedTuple):
    """Index t is the state after t steps."""

    actions: NDArray[Any]  # [length, ...], as an agent gives them
    rewards: NDArray[np.float64]  # [length]
    snapshots: list[bytes]
    glances: Bytes
    areas: list[str]
    progress: list[int]
    legs: list[Leg]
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


def reward_unit(courses: Sequence[Course]) -> float:
    """The median of the points won, or in a race all of those lost. Outside Atari, what makes values reach 1."""
    if greatest := max(course.greatest_return for course in courses):
        return greatest
    rewards = np.concatenate([course.rewards for course in courses])
    return float(np.median(rewards[rewards > 0]) if (rewards > 0).any() else -rewards.sum() / len(courses) or 1)


class _Moment(NamedTuple):
    action: int  # that led here
    reward: float
    snapshot: bytes
    glance: Bytes
    area: str
    place: Place | Dying
    lives: int


def survey(env: str, actions: Actions, shortcuts: Sequence[Shortcut], senses: Senses, landmarks: Landmarks) -> Course:
    moments = list(_play(Atari(env), actions, shortcuts, senses, landmarks))
    ends = [step for step, moment in enumerate(moments) if moment.reward > 0] or [len(moments) - 1]
    progress, legs = [0], []
    for first, last in pairwise([0, *ends]):
        to_go = steps_to_go([moment.place for moment in moments[first : last + 1]])
        along = [progress[-1] + to_go[0] - steps for steps in to_go]
        legs.append(_leg(moments[first : last + 1], along, last))
        progress += along[1:]
    return Course(
        actions=np.array([moment.action for moment in moments[1:]]),
        rewards=np.array([moment.reward for moment in moments[1:]]),
        snapshots=[moment.snapshot for moment in moments],
        glances=np.stack([moment.glance for moment in moments]),
        areas=list(accumulate((moment.area for moment in moments), _latest_known)),
        progress=progress,
        legs=legs,
        landmarks=landmarks,
    )


def _play(
    simulator: Atari, actions: Sequence[Any], shortcuts: Sequence[Shortcut], senses: Senses, landmarks: Landmarks
) -> Iterator[_Moment]:
    """After a shortcut the course goes on from the demonstration's own state, whose timing the rest depends on."""

    def look(action: int, reward: float) -> _Moment:
        place = landmarks.read(simulator)
        area = landmarks.area(place, simulator)
        return _Moment(action, reward, simulator.snapshot(), senses.glance_at(simulator), area, place, simulator.lives)

    yield look(NOOP, 0)
    done = 0
    for first, last, shorter in [*shortcuts, Shortcut(len(actions), len(actions), b"")]:
        yield from (look(action, simulator.step(action)[0]) for action in actions[done:first])
        fork = simulator.snapshot()
        yield from (look(action, simulator.step(action)[0]) for action in shorter)
        simulator.restore(fork)
        for action in actions[first:last]:
            simulator.step(action)
        done = last


def _leg(moments: Sequence[_Moment], progress: Sequence[int], last: int) -> Leg:
    places: dict[Place, int] = {}
    signs = [0]
    for step, moment in enumerate(moments[:-1]):
        if moment.place not in (None, DYING):
            places[moment.place] = progress[step]
            if progress[step] > progress[signs[-1]]:
                signs.append(step)
    return Leg(
        last=last,
        points=moments[-1].reward if moments[-1].reward > 0 else math.inf,
        end=progress[-1],
        places=places,
        longest_lull=int(np.diff([*signs, len(moments) - 1]).max()),
        costs_a_life=any(after.lives < before.lives for before, after in pairwise(moments[1:])),
    )


def _latest_known(before: str, area: str) -> str:
    return area or before
