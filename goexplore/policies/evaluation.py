"""Whole episodes in stock Gymnasium. Atari has sticky actions, a random wait at the start, and all lives."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import DependencyNotInstalled

from archive.errors import GoExploreError
from goexplore.envs.atari import MAX_EPISODE_STEPS, MOST_OPENING_NOOPS, NOOP, unwrap_reward
from goexplore.envs.games import make_stock
from goexplore.envs.others import make_other
from goexplore.envs.simulator import Bytes
from goexplore.policies.policy import Policy

STALL_STEPS = 4500  # five minutes of play


class Result(NamedTuple):
    score: float
    steps: int
    stalled: bool


class Examiner:
    """An episode depends on its seed alone. It is cut short by a stall, or once it has `enough` points."""

    def __init__(
        self, saved_policy: bytes, stall_steps: int = STALL_STEPS, enough: float | None = None, films: bool = False
    ) -> None:
        self._stall_steps, self._enough = stall_steps, math.inf if enough is None else enough
        self._policy = Policy.load(saved_policy)
        env, senses = self._policy.spec.env, self._policy.spec.senses
        self.is_atari = senses.is_atari
        options = {"render_mode": "rgb_array"} if films else {}
        self._env = (
            make_stock(env, obs_type=senses.obs_type, **options) if self.is_atari else make_other(env, **options)
        )
        self._stalled = False

    def play(self, seed: int) -> Iterator[float]:
        """The score after each step."""
        observation, _ = self._env.reset(seed=seed)
        self._policy.set_random_seed(seed)
        noops = np.random.default_rng([seed, 1]).integers(MOST_OPENING_NOOPS + 1) if self.is_atari else 0
        score, steps, unrewarded, state, over = 0.0, 0, 0, None, False
        while not over:
            action: Any = NOOP
            if steps >= noops:
                action, state = self._policy.predict(observation, state)
            observation, reward, terminated, truncated, _ = self._env.step(action)
            score += unwrap_reward(float(reward)) if self.is_atari else float(reward)
            steps += 1
            unrewarded = 0 if reward else unrewarded + 1
            self._stalled = unrewarded >= self._stall_steps
            over = terminated or truncated or self._stalled or score >= self._enough or steps == MAX_EPISODE_STEPS
            yield score

    def examine(self, seed: int) -> Result:
        scores = list(self.play(seed))
        return Result(scores[-1], len(scores), self._stalled)

    def screen(self) -> Bytes:
        try:
            return self._env.render()  # type: ignore[no-any-return]
        except DependencyNotInstalled as error:
            raise GoExploreError(f"Cannot draw {self._policy.spec.env}: {error}") from error
