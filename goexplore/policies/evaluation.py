"""Whole episodes in stock Gymnasium: sticky actions, a random wait at the start, all lives."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from goexplore.envs.atari import MOST_OPENING_NOOPS, NOOP, unwrap_reward
from goexplore.envs.games import make_stock
from goexplore.envs.simulator import Bytes
from goexplore.policies.policy import Policy

STALL_STEPS = 4500  # five minutes of play


class Result(NamedTuple):
    score: float
    steps: int
    stalled: bool


class Examiner:
    """An episode depends on its seed alone. It is cut short by a stall, or once it has `enough` points."""

    def __init__(self, saved_policy: bytes, stall_steps: int = STALL_STEPS, enough: float | None = None) -> None:
        self._stall_steps, self._enough = stall_steps, math.inf if enough is None else enough
        self._policy = Policy.load(saved_policy)
        self._env = make_stock(self._policy.spec.env, obs_type=self._policy.spec.senses.obs_type)
        self._stalled = False

    def play(self, seed: int) -> Iterator[float]:
        """The score after each step."""
        observation, _ = self._env.reset(seed=seed)
        self._policy.set_random_seed(seed)
        noops = np.random.default_rng([seed, 1]).integers(MOST_OPENING_NOOPS + 1)
        score, steps, unrewarded, state, over = 0.0, 0, 0, None, False
        while not over:
            action: Any = NOOP
            if steps >= noops:
                action, state = self._policy.predict(observation, state)
            observation, reward, terminated, truncated, _ = self._env.step(action)
            score += unwrap_reward(float(reward))
            steps += 1
            unrewarded = 0 if reward else unrewarded + 1
            self._stalled = unrewarded >= self._stall_steps
            over = terminated or truncated or self._stalled or score >= self._enough
            yield score

    def examine(self, seed: int) -> Result:
        scores = list(self.play(seed))
        return Result(scores[-1], len(scores), self._stalled)

    def screen(self) -> Bytes:
        return self._env.unwrapped.ale.getScreenRGB()  # type: ignore[no-any-return]
