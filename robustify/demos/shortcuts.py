"""Cutting the detours out of a demonstration. Random exploration wanders, and a policy learns that slowly.

Dropping actions rarely works, as the rest no longer fit the enemies' timing. So the way to each reward is searched
again, A*-fashion, through the demonstration's own places. That needs places which ignore timing: landmarks.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from goexplore.cells.base import DYING
from goexplore.envs.atari import NOOP, Atari
from robustify.demos.cells import Landmarks, Place, steps_to_go

_ROLLOUT_STEPS = 14
_MEAN_HOLD = 5  # steps
_COPYING_SHARE = 0.25
# A place's cost is the steps taken, plus these multiples of the steps to go and of the tries made from it.
_TO_GO_WEIGHT, _TRY_WEIGHT = 3, 1
_PHASE_STEPS = 6  # later arrivals in a cell are kept this far apart, as one may meet an enemy and the next not
_LEAST_SAVING = 0.05  # another pass follows one that saved this share
_LONGEST_FALL = 30  # steps


@dataclass
class _Arrival:
    actions: bytes
    score: float
    snapshot: bytes
    tries: int = 0


class _Guide(NamedTuple):
    actions: bytes
    score: float
    left_at: dict[Place, int]
    steps_to_go: dict[Place, int]
    least_score: dict[Place, float]


class Shortener:
    """Lives in a worker."""

    def __init__(self, env: str, landmarks: Landmarks) -> None:
        self._simulator, self._landmarks = Atari(env), landmarks

    def shorten(self, start: bytes, actions: bytes, frames: int, seed: list[int]) -> tuple[bytes, int]:
        """Actions from that snapshot that score as much in no more steps, and the frames that finding them took."""
        self._simulator.frames, self._rng = 0, np.random.default_rng(seed)
        while True:
            found = self._search(start, self._follow(start, actions), frames) or actions
            if len(found) > len(actions) * (1 - _LEAST_SAVING):
                return found, self._simulator.frames
            actions = found

    def _follow(self, start: bytes, actions: bytes) -> _Guide:
        simulator = self._simulator
        simulator.restore(start)
        places, scores = [self._landmarks.read(simulator)], [0.0]
        for action in actions:
            scores.append(scores[-1] + simulator.step(action)[0])
            places.append(self._landmarks.read(simulator))
        left_at = {place: step for step, place in enumerate(places[:-1]) if place not in (None, DYING)}
        to_go = steps_to_go(places)
        return _Guide(
            actions,
            scores[-1],
            left_at,
            {place: to_go[step] for place, step in left_at.items()},
            {place: scores[step] for place, step in left_at.items()},
        )

    def _search(self, start: bytes, guide: _Guide, limit: int) -> bytes | None:
        simulator = self._simulator
        arrivals: dict[Place, dict[int, _Arrival]] = {None: {0: _Arrival(b"", 0, start)}}  # by place, then by phase
        costs: dict[Place, int] = {None: _TO_GO_WEIGHT * len(guide.actions)}
        while simulator.frames < limit:
            place = min(costs, key=costs.__getitem__)
            arrival = min(arrivals[place].values(), key=lambda each: len(each.actions) + each.tries)
            arrival.tries += 1
            costs[place] += _TRY_WEIGHT
            actions, score = arrival.actions, arrival.score
            simulator.restore(arrival.snapshot)
            lives = simulator.lives
            for action in self._try(guide, place)[: len(guide.actions) - len(actions)]:
                reward, over = simulator.step(action)
                actions, score = actions + bytes([action]), score + reward
                if reward > 0 and score == guide.score and self._lands():
                    return actions
                place = self._landmarks.read(simulator)
                if reward > 0 or over or place is DYING or simulator.lives < lives:
                    break
                if score >= guide.least_score.get(place, np.inf):
                    phases, phase = arrivals.setdefault(place, {}), len(actions) // _PHASE_STEPS
                    if phase not in phases:
                        phases[phase] = _Arrival(actions, score, simulator.snapshot())
                        costs.setdefault(place, len(actions) + _TO_GO_WEIGHT * guide.steps_to_go[place])
        return None

    def _lands(self) -> bool:
        """The quickest way to a reward may be a leap that cannot be survived."""
        for _ in range(_LONGEST_FALL):
            if (place := self._landmarks.read(self._simulator)) is not None:
                return place is not DYING
            self._simulator.step(NOOP)
        return True

    def _try(self, guide: _Guide, place: Place) -> list[int]:
        """Random actions, or those with which the demonstration last left this place."""
        rng = self._rng
        if rng.random() < _COPYING_SHARE:
            first = max(guide.left_at.get(place, 0) - int(rng.integers(3)), 0)
            return list(guide.actions[first : first + _ROLLOUT_STEPS])
        choices = rng.integers(self._simulator.action_count, size=_ROLLOUT_STEPS + 1)
        return choices[np.cumsum(rng.random(_ROLLOUT_STEPS) < 1 / _MEAN_HOLD)].tolist()  # type: ignore[no-any-return]
