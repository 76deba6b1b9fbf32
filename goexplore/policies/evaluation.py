"""Whole episodes in stock Gymnasium. Atari has sticky actions, no-ops at the start, and all lives."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from goexplore.agents.spaces import Array, one_by_one, stack
from goexplore.cells.catalogue import domain_of
from goexplore.envs.generators import pack_globals
from goexplore.envs.gym import GymSimulator
from goexplore.limits import UNLIMITED, Allowance
from goexplore.policies.env import EvalConfig, PolicyEnv
from goexplore.policies.policy import Policy
from goexplore.policies.routes import Follower, Route, has_points
from goexplore.policies.success import Ending, SuccessRule
from goexplore.workers.pool import Workers

STALL_STEPS = 4500  # A game is given up after five minutes of play without a reward.
MOST_TOGETHER = 50  # episodes with quick steps. Past that, sharing a pass of the network saves little.

_TRIED_TOGETHER = 2
_SLOW_TO_MAKE = 0.5  # seconds
# Smaller batches are multiplied in another way. Their last digits would differ, and a body would then go another way.
_LEAST_ROWS = 4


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
    """One for each row of a batch, so that an episode's draws do not depend on those played beside it."""

    def gumbel(self, size: tuple[int, ...]) -> Array:
        return np.array([rng.gumbel(0, 1, size[1:]) for rng in self])

    def standard_normal(self, size: tuple[int, ...], dtype: Any) -> Array:
        return np.array([rng.standard_normal(size[1], dtype) for rng in self])


class _EvaluatedEpisode:
    """It is cut short by a cutoff, or at the end of the policy's route."""

    def __init__(self, env: PolicyEnv, seed: int, keeps_rom: bool, route: Route | None, cutoffs: Cutoffs) -> None:
        self.env = env
        self._route = route
        self._traits = env.eval_config.env_spec.traits
        self._enough = cutoffs.enough
        self._stall_steps = cutoffs.stall_steps if self._traits.pays_in_points else math.inf
        self.rng = np.random.default_rng(seed)  # for the policy
        env.rng = np.random.default_rng([seed, 1])
        self.frames = env.reset_to(seed, keeps_rom)
        self._follower = Follower(route.cells(env.simulator), route.waypoints) if route else None
        if self._follower:
            self._follower.guide(env)
        self._is_in_bug = getattr(domain_of(env.eval_config.env_spec), "is_in_bug", None)
        self._was_in_bug = False
        self._bug_points = 0.0
        self._unrewarded_steps = 0
        self._gain = 0.0
        self.actions: list[Any] = []
        self.is_over = False

    def play(self, action: Any) -> None:
        env = self.env
        points = env.play(action)
        self.actions.append(action)
        self.frames += self._traits.frames_a_step
        self._gain += max(points, 0)
        self._unrewarded_steps = 0 if points else self._unrewarded_steps + 1
        self.is_over = env.done or self._unrewarded_steps >= self._stall_steps or env.score >= self._enough
        if self._is_in_bug:
            # Fair play passes through the bug's state for a moment, so only a whole step in it gives the bug points.
            is_in_bug = self._is_in_bug(env.simulator)
            self._bug_points += points if is_in_bug and self._was_in_bug else 0
            self._was_in_bug = is_in_bug
        if self._follower:
            self._follower.guide(env)
            self.is_over |= self._follower.has_arrived

    @property
    def result(self) -> EpisodeResult:
        """So far."""
        is_at_end = self._follower and self._follower.has_arrived
        return EpisodeResult(
            ending=self.env.ending()._replace(score=self.env.score - self._bug_points),
            steps=len(self.actions),
            frames=self.frames,
            is_over=self.is_over,
            stalled=self._unrewarded_steps >= self._stall_steps,
            arrived=bool(is_at_end and self._route and has_points(self._gain, self._route.gain)),
            bug_points=self._bug_points,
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
        self._spare_rng = np.random.default_rng(0)
        self._others: list[PolicyEnv] = []  # for episodes that are played beside that of `env`
        # A user's environment has yet to show that its instances leave one another's episodes alone.
        self._plays_together = None if self._eval_config.env_spec.traits.is_user_code else True

    @cached_property
    def env(self) -> PolicyEnv:
        return self._make_env(self._eval_config.env_spec.seed)

    def in_environment(self, rule: SuccessRule) -> SuccessRule:
        return rule.in_environment(self.env.simulator)

    def play(self, seed: int) -> Iterator[EpisodeResult]:
        """The result so far, after each of the policy's steps. It depends on the seed alone."""
        episode = self._begin(self.env, seed)
        return (episode.result for _ in self._play([episode], UNLIMITED))

    def evaluate(self, seed: int) -> EpisodeResult:
        return self.evaluate_together([seed])[0]

    def evaluate_together(self, seeds: Sequence[int], allowance: Allowance = UNLIMITED) -> list[EpisodeResult]:
        """Each is as it would be alone. Once the allowance is spent, no episode goes on and none begins."""
        results: list[EpisodeResult] = []
        while len(results) < len(seeds) and not (results and allowance.is_spent()):
            # Until an environment has shown that it may, few episodes are staked on playing together.
            most = {None: _TRIED_TOGETHER, True: len(seeds), False: 1}[self._plays_together]
            played = self._play_group(seeds[len(results) :][:most], allowance)
            allowance = allowance.less(sum(each.frames for each in played))
            results += played
        return results

    def _play_group(self, seeds: Sequence[int], allowance: Allowance) -> list[EpisodeResult]:
        envs = [self.env]
        began = time.monotonic()
        self._others += map(self._make_env, seeds[1 + len(self._others) :])
        if self._plays_together is None and self._others and self._is_dear(time.monotonic() - began):
            self._plays_together = False
            seeds = seeds[:1]
        episodes = list(map(self._begin, envs + self._others, seeds))
        before = pack_globals()
        is_trial = self._plays_together is None and len(seeds) > 1  # One of its episodes is then played again.
        share = len(seeds) / (len(seeds) + is_trial)
        deque(self._play(episodes, allowance.at_most(share * allowance.frames)), maxlen=0)
        results = [each.result for each in episodes]
        if len(seeds) == 1 or not self._eval_config.env_spec.traits.is_user_code:
            return results

        spent = 0
        if pack_globals() != before:  # They drew from the same generators.
            self._plays_together = False
        elif self._plays_together is None:
            self._plays_together = self._repeats_alone(episodes[-1], seeds[-1])
            spent = results[-1].frames
        if not self._plays_together:
            spent += sum(each.frames for each in results)
            del self.env  # It may remember its episodes.
            results = self._play_group(seeds[:1], allowance.less(spent))
        return [results[0]._replace(frames=results[0].frames + spent), *results[1:]]

    def _is_dear(self, seconds_to_make: float) -> bool:
        """Whether more instances would cost more than playing together saves."""
        simulator = self.env.simulator
        return seconds_to_make > _SLOW_TO_MAKE or (isinstance(simulator, GymSimulator) and simulator.instance.is_only)

    def _repeats_alone(self, episode: _EvaluatedEpisode, seed: int) -> bool:
        """It does not if instances share a state, or if one remembers earlier episodes, as with a list of levels."""
        again = self._begin(self.env, seed)
        for action in episode.actions:
            if not again.is_over:
                again.play(action)
        return again.result == episode.result and np.array_equal(again.env.obs.frames, episode.env.obs.frames)

    def _begin(self, env: PolicyEnv, seed: int) -> _EvaluatedEpisode:
        return _EvaluatedEpisode(env, seed, self._keeps_rom, self.policy.spec.route, self._cutoffs)

    def _make_env(self, seed: int) -> PolicyEnv:
        eval_config = self._eval_config.model_copy(update={"env_spec": self._eval_config.env_spec.but(seed=seed)})
        return PolicyEnv(eval_config, self.policy.spec.preprocessor, stock=True, shows=self._shows)

    def _play(self, episodes: Sequence[_EvaluatedEpisode], allowance: Allowance) -> Iterator[None]:
        """Yields after each step. The network acts for all episodes in one pass."""
        policy = self.policy
        has_state = policy.spec.needs_state
        least_rows = _LEAST_ROWS if self._eval_config.controls.is_continuous else 0
        while playing := [each for each in episodes if not each.is_over]:
            padding = least_rows - len(playing)
            rng = _RowGenerators([each.rng for each in playing] + [self._spare_rng] * padding)
            actions = policy.act(stack([each.env.obs for each in playing] + [playing[0].env.obs] * padding), rng=rng)
            for row, (episode, action) in enumerate(zip(playing, one_by_one(actions), strict=False)):
                if has_state:
                    episode.env.obs = policy.remembered(episode.env.obs, row)
                episode.play(action)
            yield
            if allowance.is_spent(sum([each.frames for each in episodes])):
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
