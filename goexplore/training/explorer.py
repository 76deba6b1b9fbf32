"""Phase 1's explorer as an agent that learns from each batch of rollouts, or as a policy that is trained already."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from goexplore.agents.agent import Agent
from goexplore.agents.networks import Choice
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import ActorParams, Observation, RolloutBatch, concatenate, stack, tree_map
from goexplore.cells.catalogue import cell_number
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Survey
from goexplore.envs.simulator import Simulator, make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.jobs import Context, Job
from goexplore.policies.policy import BEST_FILE, Policy, PolicySpec, make_policy_spec
from goexplore.policies.tensor_files import read_policy_file
from goexplore.search.explorers import varied_change
from goexplore.settings import ExploreSettings
from goexplore.training import checkpoint
from goexplore.training.collector import BehaviourPolicy
from goexplore.training.device import find_device, torch_threads
from goexplore.training.logger import Logger
from goexplore.training.saving import policy_of, read_policy

FOLDER = "explorer"
POLICY_FILE = f"{FOLDER}/{BEST_FILE}"

_CHANCE_OF_STRAYING = (0.01, 0.5)  # A rollout draws its chance for each step log-uniformly from this range.
_MEAN_HOLD = 3  # steps, of a random action


def _observe(spec: PolicySpec, simulator: Simulator, action: Any, before: Observation | None) -> Observation:
    frame = spec.preprocessor.frame_at(simulator)
    return spec.preprocessor.observe(frame, action, before, spec.eval_config.mask_at(simulator))


class AgentActor:
    """A rollout is an episode. Unless a life is lost, its end is a truncation, and the state there keeps its value.

    On Atari a single step gets nowhere, so an action is held as `varied` holds it. To the learner, a hold is one step.
    """

    def __init__(self, spec: PolicySpec, clips_rewards: bool = True) -> None:
        self._spec = spec
        self._clips_rewards = clips_rewards
        self._behaviour = BehaviourPolicy(spec)
        self._choice: Choice | None = None  # the one that is being held
        self._points = 0.0  # won during that hold

    def actions(
        self, params: ActorParams, simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator
    ) -> Iterator[Any]:
        self._behaviour.load(params, rng)
        self._behaviour.end_episode(0)
        self._simulator = simulator
        self._noise_seed = params.noise_seed
        self._steps: list[RolloutBatch] = []
        change = varied_change(simulator, settings, rng) if simulator.env_spec.traits.holds_actions else 1
        # The screen is stale until a step has been played.
        action = simulator.allowed(self._spec.spaces.random_actions(1, rng)[0], rng)
        yield simulator.controls.from_agent(action)
        self._obs = _observe(self._spec, simulator, action, None)
        while True:
            self._choice = self._behaviour.choose(stack([self._obs]))
            self._points = 0
            yield from repeat(simulator.controls.from_agent(self._choice.actions[0]), rng.geometric(min(change, 1)))
            self._record(self._choice)

    def note(self, reward: float, identity: object, is_lost: bool) -> None:
        self._points += reward
        self._identity = identity
        self._is_lost = is_lost

    def _record(self, choice: Choice) -> None:
        [action], [log_prob], [value] = choice
        after = _observe(self._spec, self._simulator, action, self._obs)
        step = RolloutBatch(
            self._obs,
            action,
            np.float32(np.clip(self._points, -1, 1) if self._clips_rewards else self._points),
            after.frames[-1],
            dones=False,
            terminated=self._is_lost,
            cells=cell_number(self._identity),
            log_probs=log_prob,
            values=value,
            noise_seeds=self._noise_seed,
            next_action_masks=after.action_mask,
        )
        self._steps.append(step)
        self._obs = after
        self._choice = None

    def rollout(self) -> RolloutBatch | None:
        if self._choice is None:
            return None
        self._record(self._choice)
        batch = tree_map(lambda field: field[:, None], stack(self._steps))
        batch.dones[-1] = True
        last_values = batch.values[0] if batch.terminated[-1] else self._behaviour.values(stack([self._obs]))
        return batch._replace(next_values=np.concatenate([batch.values[1:], last_values[None]]))


class AgentLearner:
    def __init__(self, context: Context, values: dict[str, Any]) -> None:
        self._context = context
        record = context.record
        frames = record.counters["frames"]
        settings = AgentSettings.of_stored(values)
        if frames and (saved := self._directory / BEST_FILE).is_file():  # It goes on seeing what it has learnt from.
            self._spec = read_policy(saved).spec
        else:
            self._spec, _ = make_policy_spec(EnvSpec.of_job(record), AgentSettings, settings.model_dump(), "explorer")
        self._agent = Agent(self._spec.spaces, settings, find_device(context.device))
        self._learnt = nn.ModuleDict({"agent": self._agent})
        if frames:
            checkpoint.Checkpoint(self._directory, record).restore(self._learnt)
        self.make_actor = partial(AgentActor, self._spec, clips_rewards=settings.normalise_rewards != "auto")
        self.actor_params = self._agent.actor_params
        self.measures = self._agent.measures
        self._logger = Logger(context, self._directory, frames, self.measures)
        context.enter_context(torch_threads(1))

    @property
    def _directory(self) -> Path:
        return self._context.directory / FOLDER

    def learn(self, rollouts: Sequence[RolloutBatch | None], frames: int) -> None:
        if batches := [each for each in rollouts if each]:
            self._agent.learn(concatenate(batches))
            self._logger.record_if_due(frames)

    def save(self, frames: int) -> float:
        policy_of(self._spec, self._agent, self._agent.network).save(self._directory / BEST_FILE)
        checkpoint.save(self._directory, self._learnt, job=self._context.record)
        self._logger.save(frames)
        return checkpoint.save_period(self._directory)


def check_policy(saved: bytes, name: str, env_spec: EnvSpec) -> None:
    """It may come from another task, if that has the same actions and the same kind of observation."""
    spec = Policy.load(saved, name).spec
    simulator = make_simulator(env_spec)
    if isinstance(simulator, GymSimulator):
        ours, theirs = (
            {(part.path, part.shape) for part in parts if part.kind != "text"}
            for parts in (Survey(simulator).parts, spec.preprocessor.parts)
        )
        sees_alike = bool(theirs) and ours == theirs
    else:
        sees_alike = spec.env == env_spec.id and not spec.eval_config.env_spec.max_pool
    controls = spec.eval_config.controls
    acts_alike = controls.size == simulator.controls.size and controls.is_continuous == simulator.controls.is_continuous
    if not (sees_alike and acts_alike):
        raise GoExploreError(f"{name} plays {spec.env}, whose observations or actions are not those of {env_spec.id}.")


class PolicyActor:
    """A trained policy seldom leaves its way, so random actions interrupt it, more often in some rollouts."""

    def __init__(self, saved: bytes) -> None:
        self._policy = Policy.load(saved)

    def actions(
        self, params: None, simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator
    ) -> Iterator[Any]:
        policy = self._policy
        controls = simulator.controls
        policy.set_random_seed(int(rng.integers(2**63)))
        straying = np.exp(rng.uniform(*np.log(_CHANCE_OF_STRAYING)))
        action = controls.noop
        obs = None
        held = 0  # the further steps for which a random action is held
        if simulator.env_spec.traits.screen_lags:
            yield action
        while True:
            obs = _observe(policy.spec, simulator, action, obs)
            if held:
                held -= 1
            elif rng.random() < straying:
                action = controls.to_agent(controls.random(1, rng)[0])
                held = rng.geometric(1 / _MEAN_HOLD) - 1
            else:
                with torch_threads(1):  # as in a worker, so that its arithmetic is the same
                    [action] = policy.act(stack([obs]))
                obs = policy.remembered(obs, 0)
            yield controls.from_agent(action)

    def note(self, reward: float, identity: object, is_lost: bool) -> None:
        pass

    def rollout(self) -> None:
        pass


class TrainedExplorer:
    """In the place of a learner. It has nothing to learn or to save."""

    def __init__(self, context: Context) -> None:
        self.make_actor = partial(PolicyActor, read_policy_file(context.directory / POLICY_FILE))

    def actor_params(self) -> None:
        pass

    def measures(self) -> dict[str, float]:
        return {}

    def learn(self, rollouts: Sequence[None], frames: int) -> None:
        pass

    def save(self, frames: int) -> float:
        return Job.save_period
