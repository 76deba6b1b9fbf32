"""Phase 1's explorer as an agent that learns from each batch of rollouts, or as a policy that is trained already."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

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
from goexplore.policies.policy import BEST_FILE, Policy, PolicySpec, make_policy_spec, read_policy_file
from goexplore.search.explorers import varied_change
from goexplore.settings import ExploreSettings
from goexplore.training import checkpoint
from goexplore.training.collector import BehaviourPolicy
from goexplore.training.device import find_device, torch_threads
from goexplore.training.logger import Logger
from goexplore.training.saving import policy_of, read_policy

FOLDER = "explorer"
POLICY_FILE = f"{FOLDER}/{BEST_FILE}"

_CHANCE_OF_STRAYING = (0.01, 0.5)  # at each step. A rollout draws it log-uniformly.
_MEAN_HOLD = 3  # steps, of a random action


class AgentActor:
    """A rollout is an episode. Unless a life is lost, its end is a truncation, and the state there keeps its value.

    On Atari a single step gets nowhere, so an action is held as `varied` holds it. To the learner, a hold is one step.
    """

    def __init__(self, spec: PolicySpec, clips_rewards: bool = True) -> None:
        self._clips_rewards = clips_rewards
        self._preprocessor, self._spaces, self._behaviour = spec.preprocessor, spec.spaces, BehaviourPolicy(spec)
        self._eval_config, self._points = spec.eval_config, 0.0
        self._choice: Choice | None = None  # that is being held

    def actions(
        self, params: ActorParams, simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator
    ) -> Iterator[Any]:
        self._behaviour.load(params, rng)
        self._behaviour.end_episode(0)
        self._simulator, self._noise_seed = simulator, params.noise_seed
        self._steps: list[RolloutBatch] = []
        change = varied_change(simulator, settings, rng) if simulator.env_spec.traits.holds_actions else 1
        # The screen is stale until a step has been played.
        action = simulator.allowed(self._spaces.random_actions(1, rng)[0], rng)
        yield simulator.controls.from_agent(action)
        self._obs = self._observe(action, None)
        while True:
            self._choice, self._points = self._behaviour.choose(stack([self._obs])), 0
            yield from repeat(simulator.controls.from_agent(self._choice.actions[0]), rng.geometric(min(change, 1)))
            self._record()

    def note(self, reward: float, identity: object, is_lost: bool) -> None:
        self._points, self._identity, self._is_lost = self._points + reward, identity, is_lost

    def _observe(self, action: Any, before: Observation | None) -> Observation:
        frame, mask = self._preprocessor.frame_at(self._simulator), self._eval_config.mask_at(self._simulator)
        return self._preprocessor.observe(frame, action, before, mask)

    def _record(self) -> None:
        assert self._choice
        ([action], [log_prob], [value]), self._choice = self._choice, None
        before, self._obs = self._obs, self._observe(action, self._obs)
        reward = np.float32(np.clip(self._points, -1, 1) if self._clips_rewards else self._points)
        frame, mask = self._obs.frames[-1], self._obs.action_mask
        happened = before, action, reward, frame, False, self._is_lost, cell_number(self._identity)
        self._steps.append(
            RolloutBatch(*happened, log_prob, value, noise_seeds=self._noise_seed, next_action_masks=mask)
        )

    def rollout(self) -> RolloutBatch | None:
        if self._choice is None:
            return None
        self._record()
        batch = tree_map(lambda field: field[:, None], stack(self._steps))
        batch.dones[-1] = True
        last_values = batch.values[0] if batch.terminated[-1] else self._behaviour.values(stack([self._obs]))
        return batch._replace(next_values=np.concatenate([batch.values[1:], last_values[None]]))


class AgentLearner:
    def __init__(self, context: Context, values: dict[str, Any]) -> None:
        self._context, env_spec, frames = context, EnvSpec.of_job(context.record), context.record.counters["frames"]
        if frames and (saved := self._directory / BEST_FILE).is_file():  # it goes on seeing what it has learnt from
            self._spec, settings = read_policy(saved).spec, AgentSettings.of_stored(values)
        else:
            self._spec, settings = make_policy_spec(
                env_spec, AgentSettings, AgentSettings.of_stored(values).model_dump(), "explorer"
            )
        self._agent = Agent(self._spec.spaces, settings, find_device(context.device))
        if frames:
            checkpoint.Checkpoint(self._directory, context.record).restore(self._agent)
        self.make_actor = partial(AgentActor, self._spec, clips_rewards=settings.normalise_rewards != "auto")
        self._logger = Logger(context, self._directory, frames, self.measures)
        context.enter_context(torch_threads(1))

    @property
    def _directory(self) -> Path:
        return self._context.directory / FOLDER

    def actor_params(self) -> ActorParams:
        return self._agent.actor_params()

    def measures(self) -> dict[str, float]:
        return self._agent.measures()

    def learn(self, rollouts: Sequence[RolloutBatch | None], frames: int) -> None:
        if batches := [each for each in rollouts if each]:
            self._agent.learn(concatenate(batches))
            self._logger.record_if_due(frames)

    def save(self, frames: int) -> float:
        policy_of(self._spec, self._agent, self._agent.network).save(self._directory / BEST_FILE)
        checkpoint.save(self._directory, self._agent, job=self._context.record)
        self._logger.save(frames)
        return checkpoint.save_period(self._directory)


def check_policy(saved: bytes, name: str, env_spec: EnvSpec) -> None:
    """It may come from another task, if that has the same actions and the same kind of observation."""
    spec, simulator = Policy.load(saved, name).spec, make_simulator(env_spec)
    if isinstance(simulator, GymSimulator):
        ours, theirs = (
            {(part.path, part.shape) for part in parts if part.kind != "text"}
            for parts in (Survey(simulator).parts, spec.preprocessor.parts)
        )
        sees_alike = ours == theirs
    else:
        sees_alike = spec.env == env_spec.id and not spec.eval_config.env_spec.max_pool
    if not sees_alike or (spec.action_count, spec.is_continuous) != (
        simulator.controls.size,
        simulator.controls.is_continuous,
    ):
        raise GoExploreError(f"{name} plays {spec.env}, whose observations or actions are not those of {env_spec.id}.")


class PolicyActor:
    """A trained policy seldom leaves its way, so random actions interrupt it, more often in some rollouts."""

    def __init__(self, saved: bytes) -> None:
        self._policy = Policy.load(saved)

    def actions(
        self, params: None, simulator: Simulator, settings: ExploreSettings, rng: np.random.Generator
    ) -> Iterator[Any]:
        policy, controls = self._policy, simulator.controls
        preprocessor, eval_config = policy.spec.preprocessor, policy.spec.eval_config
        policy.set_random_seed(int(rng.integers(2**63)))
        straying, action, obs, held = np.exp(rng.uniform(*np.log(_CHANCE_OF_STRAYING))), controls.noop, None, 0
        if simulator.env_spec.traits.screen_lags:  # the screen is stale until a step has been played
            yield action
        while True:
            obs = preprocessor.observe(preprocessor.frame_at(simulator), action, obs, eval_config.mask_at(simulator))
            if held:
                held -= 1
            elif rng.random() < straying:
                action, held = controls.to_agent(controls.random(1, rng)[0]), rng.geometric(1 / _MEAN_HOLD) - 1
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
