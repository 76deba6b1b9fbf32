"""First return, then explore, among goals: episodes start where the policy has achieved what it seldom does."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from goexplore.envs.observations import ACHIEVED_GOAL, DESIRED_GOAL
from goexplore.policies.env import EnvState, PolicyEnv

_BIN_WIDTH = 0.25  # as a frame shows a goal, in which most lie between -1 and 1
_MOST_BINS = 10_000


class _Entry(NamedTuple):
    steps: int
    state: EnvState


class GoalArchive:
    """For each bin of goals, the quickest state in which it was achieved and then held for a step.

    A worker's environments share one. It is not stored, and fills again from play.
    """

    def __init__(self) -> None:
        self._desired = Counter[bytes]()  # episodes from reset
        self._achieved = Counter[bytes]()  # steps
        self._entries: dict[bytes, _Entry] = {}

    def note_start(self, env: PolicyEnv) -> None:
        desired = _bin(env, DESIRED_GOAL)
        if len(self._desired) < _MOST_BINS or desired in self._desired:
            self._desired[desired] += 1

    def note_step(self, env: PolicyEnv, before: bytes | None) -> bytes:
        """Returns the bin that is achieved now. What only flies through one is no place to return to."""
        now = _bin(env, ACHIEVED_GOAL)
        if now in self._desired:
            self._achieved[now] += 1
            steps = env.ending().steps
            entry = self._entries.get(now)
            if now == before and not env.done and (entry is None or steps < entry.steps):
                self._entries[now] = _Entry(steps, env.get_state())
        return now

    def choose(self, rng: np.random.Generator) -> EnvState | None:
        """A bin's weight is how often it was desired, over how long it has been achieved."""
        if not self._entries:
            return None
        weights = np.array([self._desired[each] / self._achieved[each] for each in self._entries])
        return list(self._entries.values())[rng.choice(len(weights), p=weights / weights.sum())].state


def _bin(env: PolicyEnv, key: str) -> bytes:
    observation: Any = env.simulator.observation
    return (env.preprocessor.as_desired(observation[key]) / _BIN_WIDTH).round().astype(int).tobytes()
