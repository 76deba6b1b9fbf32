"""Playing known actions again, leaving out a trajectory's loops, and finding where on it a state is."""

import math
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from archive.trajectories import Action
from goexplore.envs.simulator import Simulator

RESET = b""  # in place of a snapshot: the start of the explored episode


class PlayedStep(NamedTuple):
    action: Action
    reward: float
    score: float  # since the start of the replay
    is_over: bool


def play(
    simulator: Simulator, actions: Iterable[Action], start: bytes | None = None, *, obey_masks: bool = False
) -> Iterator[PlayedStep]:
    """Yields after each step, with the simulator in that state, until the actions or the episode end.

    `start` is a snapshot, `RESET`, or None for the simulator's present state. With `obey_masks`, a masked action is
    not played, and ends the replay with a score of minus infinity.
    """
    if start == RESET:
        simulator.reset()
    elif start:
        simulator.restore(start)
    score = 0.0
    for action in actions:
        is_masked = obey_masks and not simulator.allows(action)
        reward, is_over = (-math.inf, True) if is_masked else simulator.step(action)
        score += reward
        yield PlayedStep(action, reward, score, is_over)
        if is_over:
            return


def play_all(
    simulator: Simulator, actions: Iterable[Action], start: bytes | None = None, *, obey_masks: bool = False
) -> float:
    """The same without a pause. Returns the score."""
    last = deque(play(simulator, actions, start, obey_masks=obey_masks), maxlen=1)
    return last[0].score if last else 0.0


def index_path(cells: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    """The positions along a path at which it visits each cell, in rising order."""
    visits: dict[Hashable, list[int]] = {}
    for position, cell in enumerate(cells):
        visits.setdefault(cell, []).append(position)
    return visits


def nearest_visit(visits: Sequence[int], position: int, look_ahead: float = math.inf) -> int | None:
    """Where on a path one is, on coming from `position` into a cell that has these visits. A tie goes onwards."""
    within_reach = (visit for visit in reversed(visits) if visit <= position + look_ahead)
    return min(within_reach, key=lambda visit: abs(visit - position), default=None)


def gains(rewards: Iterable[float]) -> list[float]:
    """The points won, without any penalties, at the start and after each step."""
    return list(accumulate((max(reward, 0) for reward in rewards), initial=0.0))


def without_loops(states: Sequence[Hashable], rewards: Sequence[float]) -> list[int]:
    """The steps that remain if each state is left as it was for the last time with the same points won.

    `rewards[t]` follows `states[t]`.
    """
    marks = list(zip(states, gains(rewards), strict=False))
    last_visits = {mark: step for step, mark in enumerate(marks)}
    steps = [last_visits[marks[0]]]
    while steps[-1] + 1 < len(marks):
        steps.append(last_visits[marks[steps[-1] + 1]])
    return steps
