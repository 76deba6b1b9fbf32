"""Whole episodes in stock Gymnasium. Atari has sticky actions, no-ops at the start, and all lives."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from goexplore.agents.spaces import stack
from goexplore.envs.spec import MAX_EPISODE_STEPS
from goexplore.policies.env import Conditions, PolicyEnv
from goexplore.policies.policy import Policy

STALL_STEPS = 4500  # five minutes of play


class EpisodeResult(NamedTuple):
    score: float
    steps: int
    stalled: bool
    frames: int
    succeeded: bool


def episode_seeds(first: int, count: int, conditions: Conditions) -> list[int]:
    """New seeds pass over the explored one, from whose very start Phase 2 has trained. Atari's decide no start."""
    explored = conditions.recipe.seed if conditions.new_seeds and not conditions.recipe.is_atari else None
    return [seed for seed in range(first, first + count + 1) if seed != explored][:count]


class Evaluator:
    """An episode depends on its seed alone. It is cut short by a stall, or once it has `enough` points."""

    def __init__(
        self,
        saved_policy: bytes,
        stall_steps: int = STALL_STEPS,
        enough: float = math.inf,
        shows: bool = False,
        conditions: Conditions | None = None,  # in place of the policy's own
    ) -> None:
        self.policy, self._stall_steps, self._enough = Policy.load(saved_policy), stall_steps, enough
        spec = self.policy.spec
        self.env = PolicyEnv(conditions or spec.conditions, spec.preprocessor, stock=True, shows=shows)

    def play(self, seed: int) -> Iterator[EpisodeResult]:
        """The result so far, after each of the policy's steps."""
        env, conditions = self.env, self.env.conditions
        self.policy.set_random_seed(seed)
        env.rng = np.random.default_rng([seed, 1])
        steps = unrewarded = env.reset_to(seed)
        is_over = False
        while not is_over:
            [action] = self.policy.act(stack([env.obs]))
            steps, unrewarded = steps + 1, 0 if env.play(action) else unrewarded + 1
            stalled = unrewarded >= self._stall_steps
            is_over = env.done or stalled or env.score >= self._enough or steps >= MAX_EPISODE_STEPS
            succeeded = conditions.is_success(env.score, env.simulator.has_terminated)
            yield EpisodeResult(env.score, steps, stalled, steps * conditions.recipe.frames_a_step, succeeded)

    def evaluate(self, seed: int) -> EpisodeResult:
        *_, result = self.play(seed)
        return result
