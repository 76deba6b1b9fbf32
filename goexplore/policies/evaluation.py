"""Whole episodes in stock Gymnasium. Atari has sticky actions, no-ops at the start, and all lives."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from goexplore.agents.spaces import Array, stack
from goexplore.envs.spec import MAX_EPISODE_STEPS
from goexplore.policies.env import Conditions, PolicyEnv
from goexplore.policies.policy import Policy
from goexplore.policies.routes import Follower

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


class _Generators(list[np.random.Generator]):
    """One for each row of a batch of games, so that an episode's draws do not depend on those played beside it."""

    def gumbel(self, size: tuple[int, ...]) -> Array:
        return np.array([rng.gumbel(size=size[1:]) for rng in self])


class Evaluator:
    """An episode is cut short by a stall, or once it has `enough` points. One with a route succeeds at its end."""

    def __init__(
        self,
        saved_policy: bytes,
        stall_steps: int = STALL_STEPS,
        enough: float = math.inf,
        shows: bool = False,
        conditions: Conditions | None = None,  # in place of the policy's own
    ) -> None:
        self.policy, self._stall_steps, self._enough = Policy.load(saved_policy), stall_steps, enough
        self._conditions, self._shows = conditions or self.policy.spec.conditions, shows
        self.games: list[PolicyEnv] = []  # for episodes that are played together

    @cached_property
    def env(self) -> PolicyEnv:
        return self._make_env(self._conditions.recipe.seed)

    def play(self, seed: int) -> Iterator[EpisodeResult]:
        """The result so far, after each of the policy's steps. It depends on the seed alone."""
        return (results[0] for results in self._play([self.env], [seed]))

    def evaluate(self, seed: int) -> EpisodeResult:
        *_, result = self.play(seed)
        return result

    def evaluate_together(self, seeds: Sequence[int], keeps_rom: bool = False) -> list[EpisodeResult]:
        """For a game this is quicker. With `keeps_rom` it is more so, but an episode then depends on earlier ones."""
        if not self._conditions.recipe.is_atari:  # they would share the global generators
            return list(map(self.evaluate, seeds))
        return deque(self.play_together(seeds, keeps_rom), maxlen=1).pop()

    def play_together(self, seeds: Sequence[int], keeps_rom: bool = False) -> Iterator[list[EpisodeResult]]:
        """The results so far, after each step of the first so many `games`."""
        self.games += map(self._make_env, seeds[len(self.games) :])
        return self._play(self.games[: len(seeds)], seeds, keeps_rom)

    def _make_env(self, seed: int) -> PolicyEnv:
        conditions = self._conditions.model_copy(update={"recipe": self._conditions.recipe.but(seed=seed)})
        return PolicyEnv(conditions, self.policy.spec.preprocessor, stock=True, shows=self._shows)

    def _play(
        self, envs: Sequence[PolicyEnv], seeds: Sequence[int], keeps_rom: bool = False
    ) -> Iterator[list[EpisodeResult]]:
        """The network acts for all episodes in one pass."""
        conditions, rngs = self._conditions, [np.random.default_rng(seed) for seed in seeds]
        for env, seed in zip(envs, seeds, strict=True):
            env.rng = np.random.default_rng([seed, 1])
        steps = [env.reset_to(seed, keeps_rom) for env, seed in zip(envs, seeds, strict=True)]
        unrewarded, playing, results = steps.copy(), list(range(len(envs))), dict[int, EpisodeResult]()
        route = self.policy.spec.route
        followers = [Follower(route.cells(env.simulator), route.waypoints) for env in envs] if route else []
        for follower, env in zip(followers, envs, strict=False):
            follower.guide(env)
        while playing:
            obs = stack([envs[at].obs for at in playing])
            actions = self.policy.act(obs, rng=_Generators(rngs[at] for at in playing) if rngs[1:] else rngs[0])
            for row, (at, action) in enumerate(zip(playing[:], actions, strict=True)):
                env = envs[at]
                env.obs = self.policy.remembered(env.obs, row)
                steps[at], unrewarded[at] = steps[at] + 1, 0 if env.play(action) else unrewarded[at] + 1
                stalled, frames = unrewarded[at] >= self._stall_steps, steps[at] * conditions.recipe.frames_a_step
                succeeded = conditions.is_success(env.score, env.simulator.has_terminated)
                if route:
                    followers[at].guide(env)
                    succeeded = followers[at].has_arrived
                    env.done |= succeeded
                results[at] = EpisodeResult(env.score, steps[at], stalled, frames, succeeded)
                if env.done or stalled or env.score >= self._enough or steps[at] >= MAX_EPISODE_STEPS:
                    playing.remove(at)
            yield list(results.values())
