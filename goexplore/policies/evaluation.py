"""Whole episodes in stock Gymnasium. Atari has sticky actions, no-ops at the start, and all lives."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from goexplore.agents.spaces import Array, stack
from goexplore.cells.catalogue import domain_of
from goexplore.limits import UNLIMITED, Allowance
from goexplore.policies.env import EvalConfig, PolicyEnv
from goexplore.policies.policy import Policy
from goexplore.policies.routes import Follower, Route, has_points
from goexplore.policies.success import Ending, SuccessRule
from goexplore.workers.pool import Workers

STALL_STEPS = 4500  # A game is given up after five minutes of play without a reward.


class Cutoffs(NamedTuple):
    stall_steps: int = STALL_STEPS  # Only a game can stall. Any other environment may keep its reward for the end.
    enough: float = math.inf  # points


class EpisodeResult(NamedTuple):
    ending: Ending  # Its score leaves out the `bug_points`.
    steps: int
    frames: int  # with the no-ops
    is_over: bool
    stalled: bool
    arrived: bool  # at the end of the policy's route, with its points
    bug_points: float  # that it won within a known bug of its game

    @property
    def score(self) -> float:
        return self.ending.score


def episode_seeds(first: int, count: int, eval_config: EvalConfig) -> list[int]:
    """New seeds pass over the explored one, from whose very start Phase 2 has trained. Atari's decide no start."""
    explored = eval_config.env_spec.seed if eval_config.new_seeds and eval_config.env_spec.traits.seed_matters else None
    return [seed for seed in range(first, first + count + 1) if seed != explored][:count]


class _RowGenerators(list[np.random.Generator]):
    """One for each row of a batch of games, so that an episode's draws do not depend on those played beside it."""

    def gumbel(self, size: tuple[int, ...]) -> Array:
        return np.array([rng.gumbel(size=size[1:]) for rng in self])


class _EvaluatedEpisode:
    """It is cut short by a cutoff, or at the end of the policy's route."""

    def __init__(self, env: PolicyEnv, seed: int, keeps_rom: bool, route: Route | None, cutoffs: Cutoffs) -> None:
        self.env = env
        self._route = route
        self._traits = env.eval_config.env_spec.traits
        self._cutoffs = cutoffs
        self.rng = np.random.default_rng(seed)  # for the policy
        env.rng = np.random.default_rng([seed, 1])
        noops = env.reset_to(seed, keeps_rom)
        self._follower = Follower(route.cells(env.simulator), route.waypoints) if route else None
        if self._follower:
            self._follower.guide(env)
        self._is_in_bug = getattr(domain_of(env.eval_config.env_spec), "is_in_bug", lambda state: False)
        self._was_in_bug = False
        self._unrewarded_steps = 0
        self._gain = 0.0
        self.result = EpisodeResult(env.ending(), 0, noops, is_over=False, stalled=False, arrived=False, bug_points=0)

    def play(self, action: Array) -> None:
        env = self.env
        before = self.result
        points = env.play(action)
        self._gain += max(points, 0)
        self._unrewarded_steps = 0 if points else self._unrewarded_steps + 1
        # Fair play passes through the bug's state for a moment, so only the points of a whole step in it are the bug's.
        is_in_bug = self._is_in_bug(env.simulator)
        bug_points = before.bug_points + (points if is_in_bug and self._was_in_bug else 0)
        self._was_in_bug = is_in_bug
        is_at_end = arrived = False
        if self._follower and self._route:
            self._follower.guide(env)
            is_at_end = self._follower.has_arrived
            arrived = is_at_end and has_points(self._gain, self._route.gain)
        stalled = self._traits.pays_in_points and self._unrewarded_steps >= self._cutoffs.stall_steps
        self.result = EpisodeResult(
            ending=env.ending()._replace(score=env.score - bug_points),
            steps=before.steps + 1,
            frames=before.frames + self._traits.frames_a_step,
            is_over=env.done or stalled or is_at_end or env.score >= self._cutoffs.enough,
            stalled=stalled,
            arrived=arrived,
            bug_points=bug_points,
        )


class Evaluator:
    def __init__(
        self,
        saved_policy: bytes,
        stall_steps: int = STALL_STEPS,
        enough: float = math.inf,
        *,
        shows: bool = False,
        keeps_rom: bool = False,  # A game is then quicker, but an episode depends on earlier ones.
        eval_config: EvalConfig | None = None,  # in place of the policy's own
    ) -> None:
        self.policy = Policy.load(saved_policy)
        self._eval_config = eval_config or self.policy.spec.eval_config
        self._cutoffs = Cutoffs(stall_steps, enough)
        self._shows = shows
        self._keeps_rom = keeps_rom
        self._games: list[PolicyEnv] = []  # for episodes that are played together

    @cached_property
    def env(self) -> PolicyEnv:
        return self._make_env(self._eval_config.env_spec.seed)

    def in_environment(self, rule: SuccessRule) -> SuccessRule:
        return rule.in_environment(self.env.simulator)

    def play(self, seed: int) -> Iterator[EpisodeResult]:
        """The result so far, after each of the policy's steps. It depends on the seed alone."""
        return (results[0] for results in self._play([self.env], [seed], UNLIMITED))

    def evaluate(self, seed: int) -> EpisodeResult:
        return self.evaluate_together([seed])[0]

    def evaluate_together(self, seeds: Sequence[int], allowance: Allowance = UNLIMITED) -> list[EpisodeResult]:
        """Once the allowance is spent, no episode goes on and none begins."""
        if not self._eval_config.env_spec.traits.is_user_code:
            self._games += map(self._make_env, seeds[len(self._games) :])
            return deque(self._play(self._games[: len(seeds)], seeds, allowance), maxlen=1).pop()
        results: list[EpisodeResult] = []
        for seed in seeds:  # Played together, they would share the global generators.
            results += deque(self._play([self.env], [seed], allowance), maxlen=1).pop()
            allowance = allowance.less(results[-1].frames)
            if allowance.is_spent():
                break
        return results

    def _make_env(self, seed: int) -> PolicyEnv:
        eval_config = self._eval_config.model_copy(update={"env_spec": self._eval_config.env_spec.but(seed=seed)})
        return PolicyEnv(eval_config, self.policy.spec.preprocessor, stock=True, shows=self._shows)

    def _play(
        self, envs: Sequence[PolicyEnv], seeds: Sequence[int], allowance: Allowance
    ) -> Iterator[list[EpisodeResult]]:
        """The results so far, after each step. The network acts for all episodes in one pass."""
        policy = self.policy
        episodes = [
            _EvaluatedEpisode(env, seed, self._keeps_rom, policy.spec.route, self._cutoffs)
            for env, seed in zip(envs, seeds, strict=True)
        ]
        while playing := [each for each in episodes if not each.result.is_over]:
            rng = _RowGenerators(each.rng for each in playing) if len(episodes) > 1 else playing[0].rng
            actions = policy.act(stack([each.env.obs for each in playing]), rng=rng)
            for row, (episode, action) in enumerate(zip(playing, actions, strict=True)):
                episode.env.obs = policy.remembered(episode.env.obs, row)
                episode.play(action)
            results = [each.result for each in episodes]
            yield results
            if allowance.is_spent(sum(each.frames for each in results)):
                return


def play_episodes(
    pool: Workers, request: tuple[Any, ...], seeds: Sequence[int], together: int, allowance: Allowance = UNLIMITED
) -> Iterator[EpisodeResult]:
    """Each task is the `request`, followed by `together` of the seeds and an allowance.

    Under a limit the workers get one task each at a time, and play stops where the allowance runs out.
    """
    at_once = len(seeds) if allowance == UNLIMITED else together * pool.size
    for first in range(0, len(seeds), at_once):
        if allowance.is_spent():
            return
        due = seeds[first : first + at_once]
        shares = [due[at : at + together] for at in range(0, len(due), together)]
        played_out = 0
        for task in [pool.submit(*request, share, allowance.shared_by(len(shares))) for share in shares]:
            for result in pool.result(task):
                allowance = allowance.less(result.frames)
                played_out += result.is_over
                yield result
        if played_out < len(due):
            return
