"""Collecting rollouts for an agent to learn from. Environments stay in their workers from one rollout to the next."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch

from goexplore.agents.networks import Choice, ExplorationNoise, as_tensors
from goexplore.agents.settings import TrainSettings
from goexplore.agents.spaces import (
    ActorParams,
    Array,
    Observation,
    RolloutBatch,
    concatenate,
    one_by_one,
    stack,
    tree_map,
)
from goexplore.cells.base import Cells
from goexplore.cells.catalogue import cell_number
from goexplore.envs.spec import TRAINING_SEEDS
from goexplore.jobs import Context
from goexplore.limits import ROLLOUT_OVERRUN, UNLIMITED, Allowance
from goexplore.policies.env import PolicyEnv
from goexplore.policies.evaluation import Cutoffs, EpisodeResult, Evaluator
from goexplore.policies.policy import Policy, PolicySpec
from goexplore.training.device import torch_threads
from goexplore.workers.pool import Task, open_pool

_LEAST_ENVS_A_WORKER = 4


class Step(NamedTuple):
    reward: float
    terminated: bool = False
    truncated: bool = False  # it ended although play could have gone on, so the next state still has a value
    bonus: float = 0  # in units of reward


class TrainEnv(PolicyEnv):
    """Whole episodes from reset, each of which reports its score."""

    def __init__(self, spec: PolicySpec, seed: int, reward: Callable[[float], float], counted: Cells | None) -> None:
        super().__init__(spec.eval_config, spec.preprocessor)
        self.rng = np.random.default_rng(seed)
        self._seeds = count(seed)
        self._reward = reward
        self._counted = counted  # the cells that the agent's bonus counts
        self.plan: Any = None  # from the job, before each rollout
        self.reports: list[Any] = []  # for the job, after it

    def reset(self) -> None:
        self.reset_to(next(self._seeds))

    def step(self, action: Any) -> Step:
        """A continuous action may lie outside -1 to 1. It is clipped, and then scaled."""
        reward = self._reward(self.play(action))
        terminated = self.simulator.has_terminated
        if self.done:
            self.reports.append(self.score)
        return Step(reward, terminated, self.done and not terminated)

    def cell(self) -> int:
        """The number of the cell that the last step led to, if the bonus counts those."""
        return cell_number(self._counted.identify(self.simulator)) if self._counted else 0


class BehaviourPolicy:
    """Chooses actions as an agent does while it is learning."""

    def __init__(self, spec: PolicySpec) -> None:
        self._network = spec.network().requires_grad_(False)
        self.has_memory = bool(spec.spaces.memory)
        self.remembered = self._network.remembered
        self._draws: dict[int, Any] = {}  # by environment: what its episode has left to chance, such as a head

    def load(self, params: ActorParams, rng: np.random.Generator) -> None:
        """Noise stays until the weights change. PPO's is that which its update will use, and DQN's is its own."""
        network = self._network
        network.load_state_dict({name: torch.from_numpy(array) for name, array in params.weights.items()})
        noise_seed = params.noise_seed if network.design.learner == "ppo" else int(rng.integers(2**63))
        self._noise = ExplorationNoise(rng, torch.Generator().manual_seed(noise_seed), params.epsilon, [])
        network.redraw(self._noise.generator)
        self._realised: dict[int, list[torch.Tensor]] = {}

    def end_episode(self, env: int) -> None:
        """The next one draws at its first action, by when the agent may have learnt more."""
        self._draws.pop(env, None)
        self._realised.pop(env, None)

    def choose(self, obs: Observation) -> Choice:
        if len(self._realised) < len(obs.frames):
            self._realise(range(len(obs.frames)))
        return self._network.explore(as_tensors(obs), self._noise)

    def values(self, obs: Observation) -> Array:
        return self._network(as_tensors(obs))[1].numpy()  # type: ignore[no-any-return]

    def _realise(self, envs: range) -> None:
        for env in (env for env in envs if env not in self._realised):
            if env not in self._draws:
                self._draws[env] = self._network.draw(self._noise.rng)
            self._realised[env] = self._network.realise(self._draws[env])
        by_kind = zip(*(self._realised[env] for env in envs), strict=True)
        self._noise = self._noise._replace(draws=[torch.stack(each) for each in by_kind])


class Collected(NamedTuple):
    batch: RolloutBatch
    reports: list[Any]
    frames: int


class Collector:
    """Lives in a worker. One that is new, or whose last rollout failed, starts fresh episodes."""

    def __init__(self, spec: PolicySpec, make_env: Callable[[int, int], TrainEnv]) -> None:
        """`make_env` takes an environment's number and its seed."""
        self._make_env = make_env
        self._behaviour = BehaviourPolicy(spec)
        self._envs: list[TrainEnv] = []
        self._evaluator: Evaluator | None = None

    def evaluate(
        self, saved_policy: bytes, cutoffs: Cutoffs, seeds: Sequence[int], allowance: Allowance
    ) -> list[EpisodeResult]:
        self._evaluator = self._evaluator or Evaluator(saved_policy, *cutoffs, keeps_rom=True)
        self._evaluator.policy = Policy.load(saved_policy)
        return self._evaluator.evaluate_together(seeds, allowance)

    @torch.inference_mode()
    def collect(
        self,
        params: ActorParams,
        numbers: Sequence[int],
        steps: int,
        plan: Any,
        seed: list[int],
        allowance: Allowance = UNLIMITED,
    ) -> Collected:
        """The rollout has fewer steps if the allowance runs out, but at least one."""
        rng = np.random.default_rng(seed)
        is_fresh = not self._envs
        self._behaviour.load(params, rng)
        envs = self._envs or [self._make_env(number, int(rng.integers(*TRAINING_SEEDS))) for number in numbers]
        self._envs = []
        for env in envs:
            env.plan = plan
            env.reports = []
            env.simulator.frames = 0
            if is_fresh:
                env.reset()
        batch = self._roll_out(envs, steps, allowance)
        self._envs = envs
        return Collected(
            batch._replace(noise_seeds=np.full(batch.dones.shape, params.noise_seed)),
            [report for env in envs for report in env.reports],
            sum(env.simulator.frames for env in envs),
        )

    def _roll_out(self, envs: Sequence[TrainEnv], steps: int, allowance: Allowance) -> RolloutBatch:
        behaviour = self._behaviour
        seen, choices = [], []
        # Each of these gets an entry for every step of every environment, and the last only for truncations.
        results: list[Step] = []
        cells: list[int] = []
        next_obs: list[Observation] = []
        final_obs: list[Observation] = []
        for _ in range(steps):
            seen.append(stack([env.obs for env in envs]))
            choices.append(behaviour.choose(seen[-1]))
            for number, (env, action) in enumerate(zip(envs, one_by_one(choices[-1].actions), strict=True)):
                if behaviour.has_memory:
                    env.obs = behaviour.remembered(env.obs, number)
                result = env.step(action)
                results.append(result)
                cells.append(env.cell())
                next_obs.append(env.obs)
                if result.truncated:
                    final_obs.append(env.obs)
                if result.terminated or result.truncated:
                    env.reset()
                    behaviour.end_episode(number)
            if allowance.is_spent(sum(env.simulator.frames for env in envs)):
                break

        def by_step(entries: Sequence[Any], dtype: Any = None) -> Array:
            joined = np.array(entries, dtype)
            return joined.reshape(len(seen), len(envs), *joined.shape[1:])

        dtypes = np.float32, bool, bool, np.float32
        rewards, terminated, truncated, bonuses = map(by_step, zip(*results, strict=True), dtypes)
        actions, log_probs, values = stack(choices)
        last_values, final_values = np.split(
            behaviour.values(stack([env.obs for env in envs] + final_obs)), [len(envs)]
        )
        next_values = np.concatenate([values[1:], last_values[None]])
        next_values[truncated] = final_values
        next_frames = by_step([each.frames[-1] for each in next_obs])
        happened = (
            stack(seen),
            actions,
            rewards,
            next_frames,
            terminated | truncated,
            terminated,
            by_step(cells, np.int64),
        )
        masks = None if next_obs[0].action_mask is None else by_step([each.action_mask for each in next_obs])
        return RolloutBatch(*happened, log_probs, values, next_values, bonuses=bonuses, next_action_masks=masks)


class VecEnv:
    """A job's environments, shared out among the collectors that `build` makes in its workers.

    With a `policy_lag` of 1 the next rollout is always under way, so it is played by a policy one update old.
    """

    def __init__(
        self, context: Context, build: Callable[[], Collector], settings: TrainSettings, spec: PolicySpec
    ) -> None:
        envs = settings.num_envs
        size = min(context.workers, math.ceil(envs / _LEAST_ENVS_A_WORKER))
        self.pool = context.enter_context(open_pool(build, size, settings.worker_timeout))
        # Threads gain only on convolutions, and on a busy machine they spend their time waiting for one another.
        spare_cores = context.workers - size * settings.policy_lag
        context.enter_context(torch_threads(spare_cores if settings.obs == "pixels" else 1))
        self._settings = settings
        self._shares = np.array_split(np.arange(envs), self.pool.size)
        self._context = context
        self._under_way: deque[list[Task]] = deque()
        # A rollout under way is expected to take as many frames as the last.
        self._rollout_frames = envs * settings.num_steps * spec.eval_config.env_spec.traits.frames_a_step

    def collect(self, params: ActorParams, frames: int, plan: Callable[[int], Any]) -> Collected:
        """`frames` are the job's so far. `plan` makes what a worker's environments are told, given their number."""
        allowance = self._context.allowance(frames, ROLLOUT_OVERRUN)
        while (ahead := len(self._under_way)) <= self._settings.policy_lag:
            share = allowance.less(ahead * self._rollout_frames).shared_by(self.pool.size)
            tasks = []
            for worker, envs in enumerate(self._shares):
                seed = [params.noise_seed, worker, ahead]
                request = params, envs.tolist(), self._settings.num_steps, plan(len(envs)), seed, share
                tasks.append(self.pool.submit("collect", *request, worker=worker))
            self._under_way.append(tasks)
        batches, reports, used = zip(*map(self.pool.result, self._under_way.popleft()), strict=True)
        self._rollout_frames = sum(used)
        shortest = itemgetter(slice(min(len(batch.rewards) for batch in batches)))
        batch = concatenate([tree_map(shortest, each) for each in batches], axis=1)
        return Collected(batch, [report for each in reports for report in each], sum(used))
