"""Whole episodes in stock Gymnasium. Atari has sticky actions, a random wait at the start, and all lives."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from goexplore.envs.atari import FRAMES_PER_STEP, MAX_EPISODE_STEPS, MOST_OPENING_NOOPS, NOOP, unwrap_reward
from goexplore.envs.gym import GymSimulator
from goexplore.envs.simulator import Bytes
from goexplore.envs.spec import make_stock
from goexplore.policies.conditions import Conditions
from goexplore.policies.policy import Policy

STALL_STEPS = 4500  # five minutes of play


class Result(NamedTuple):
    score: float
    steps: int
    stalled: bool
    frames: int
    succeeded: bool


def episode_seeds(first: int, count: int, conditions: Conditions | None) -> list[int]:
    """New seeds pass over the explored one, from whose very start Phase 2 has trained."""
    explored = conditions.recipe.seed if conditions and conditions.new_seeds else None
    return [seed for seed in range(first, first + count + 1) if seed != explored][:count]


class Evaluator:
    """An episode depends on its seed alone. It is cut short by a stall, or once it has `enough` points."""

    def __init__(
        self,
        saved_policy: bytes,
        stall_steps: int = STALL_STEPS,
        enough: float | None = None,
        films: bool = False,
        conditions: Conditions | None = None,  # in place of the policy's own
    ) -> None:
        self._stall_steps, self._enough = stall_steps, math.inf if enough is None else enough
        self._policy = Policy.load(saved_policy)
        spec = self._policy.spec
        self.conditions = conditions or spec.conditions
        self._env: Any = (
            GymSimulator(self.conditions.recipe, shows=films)
            if self.conditions
            else make_stock(spec.env, obs_type=spec.senses.obs_type, render_mode="rgb_array" if films else None)
        )
        self._stalled = False

    def play(self, seed: int) -> Iterator[float]:
        """The score after each step."""
        self._policy.set_random_seed(seed)
        rng, score, unrewarded = np.random.default_rng([seed, 1]), 0.0, 0
        episode = self._elsewhere(self.conditions, seed, rng) if self.conditions else self._in_atari(seed, rng)
        for steps, (reward, is_over) in enumerate(episode, start=1):
            score, unrewarded = score + reward, 0 if reward else unrewarded + 1
            self._stalled = unrewarded >= self._stall_steps
            yield score
            if is_over or self._stalled or score >= self._enough or steps == MAX_EPISODE_STEPS:
                return

    def evaluate(self, seed: int) -> Result:
        scores, target = list(self.play(seed)), self._policy.spec.target
        score, steps = scores[-1], len(scores)
        if self.conditions:
            return Result(
                score, steps, self._stalled, steps, self.conditions.is_success(score, self._env.has_terminated)
            )
        return Result(score, steps, self._stalled, FRAMES_PER_STEP * steps, target is not None and score >= target)

    def screen(self) -> Bytes:
        return self._env.rgb if self.conditions else self._env.render()  # type: ignore[no-any-return]

    def _in_atari(self, seed: int, rng: np.random.Generator) -> Iterator[tuple[float, bool]]:
        (observation, _), state, noops = self._env.reset(seed=seed), None, int(rng.integers(MOST_OPENING_NOOPS + 1))
        while True:
            action, state = (NOOP, None) if noops > 0 else self._policy.predict(observation, state)
            observation, reward, terminated, truncated, _ = self._env.step(action)
            noops -= 1
            yield unwrap_reward(float(reward)), terminated or truncated

    def _elsewhere(self, conditions: Conditions, seed: int, rng: np.random.Generator) -> Iterator[tuple[float, bool]]:
        conditions.begin(self._env, seed)
        state = held = None
        while True:
            _, state = self._policy.predict(self._env.observation, state)
            held = conditions.disturb(state[1][0], held, rng)
            yield self._env.step(conditions.controls.from_agent(held))
