"""The one training loop: collect, learn, average, evaluate, keep the best, and save.

`train`, `solve`, `robustify` and `run --return policy` differ only in their `EpisodeSource`.
"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import BaseModel
from torch import nn

from goexplore import jobs
from goexplore.agents.agent import Agent
from goexplore.agents.learners.base import ImitationLoss
from goexplore.agents.networks import Network
from goexplore.agents.settings import TrainSettings
from goexplore.limits import EVALUATION_OVERRUN
from goexplore.policies.evaluation import MOST_TOGETHER, Cutoffs, play_episodes
from goexplore.policies.policy import BEST_FILE, LATEST_FILE, Policy, PolicySpec
from goexplore.policies.success import SuccessRule
from goexplore.training import checkpoint
from goexplore.training.average import WeightAverage
from goexplore.training.collector import Collected, Collector, VecEnv
from goexplore.training.device import CPU, find_device
from goexplore.training.imitation import Sampler, imitation_loss
from goexplore.training.logger import Logger, Measures
from goexplore.training.saving import policy_of, read_policy
from goexplore.training.validation import Validations

UNTRAINED = "The limit was reached before any training, so there is no policy to evaluate yet."

_FIRST_VALIDATION_SEED = 10**9  # This is far from the seeds of `evaluate`, and from those of training.
_MOST_GAMES_TOGETHER = 4  # of an evaluation's episodes, in one worker


class Notes(BaseModel):
    """What a checkpoint holds beside the weights. A source adds fields of its own."""

    frames: int
    updates: int = 0
    validations: Validations = Validations()


class ValidationPlan(NamedTuple):
    episodes: int
    cutoffs: Cutoffs = Cutoffs()
    most_frames: float = math.inf
    episode_frames: int = 1  # that one episode may well take


class EpisodeSource:
    """It decides where episodes begin, what they pay, and what is imitated."""

    NOTES: ClassVar[type[Notes]]
    notes: Notes  # The trainer reads them from the checkpoint.
    trainer: "Trainer"
    averaging = 1  # The saved policy averages the weights of about this many updates.
    least_save_period: float = 0  # seconds

    def __init__(self, context: jobs.Context, spec: PolicySpec, settings: TrainSettings) -> None:
        self.context = context
        self.spec = spec
        self.settings = settings

    def collector(self) -> Callable[[], Collector]:
        """What each worker calls to make its collector."""
        raise NotImplementedError

    def begin(self) -> dict[str, nn.Module]:
        """The agent and the workers are ready. Returns what else the checkpoint holds, by name."""
        return {}

    def prepare(self, rng: np.random.Generator) -> bool:
        """Any work that comes before a rollout. True means that it takes this turn in place of training."""
        return False

    def plan(self, envs: int, rng: np.random.Generator) -> Any:
        """What a worker's environments are told before a rollout, given their number."""

    def record(self, collected: Collected, rng: np.random.Generator) -> None:
        """Take note of a rollout, before the agent learns from it."""
        raise NotImplementedError

    def samplers(self) -> list[Sampler]:
        """Each gives examples to imitate, for every gradient step of the next update."""
        return []

    def validation(self, is_last: bool) -> ValidationPlan | None:
        """The evaluation that is due now, if any is. The last one follows the job's limit."""
        return None

    def judge_by(self, rule: SuccessRule) -> None:
        self.spec = self.spec.model_copy(update={"success": rule})
        self.notes.validations.judge(rule)

    def measures(self) -> Measures:
        """They are logged beside the agent's."""
        return {}

    def status(self) -> jobs.Status:
        raise NotImplementedError

    def save(self) -> None:
        """Commit what the database holds."""
        raise NotImplementedError


def start_training(
    directory: Path, spec: PolicySpec, settings: TrainSettings, notes: Notes, start: Network | None = None
) -> None:
    """Write the files from which a `Trainer` begins. The agent takes what weights it can from `start`."""
    agent = Agent(spec.spaces, settings, CPU)
    if start:
        agent.adopt(start)
    Policy(spec, agent.network).save(directory / LATEST_FILE, directory / BEST_FILE)
    checkpoint.save(directory, nn.ModuleDict({"agent": agent}), notes)


class Trainer(jobs.Job):
    def __init__(self, context: jobs.Context, source: EpisodeSource) -> None:
        self._context = context
        self._source = source
        saved = checkpoint.Checkpoint(context.directory, context.record)
        self._notes = source.notes = saved.notes(source.NOTES)
        source.trainer = self
        self.envs = VecEnv(context, source.collector(), source.settings, source.spec)
        self.agent = Agent(source.spec.spaces, source.settings, find_device(context.device))
        saved.restore(nn.ModuleDict({"agent": self.agent}))

        parts = source.begin()
        self._average = WeightAverage(self.agent.network, source.averaging) if source.averaging > 1 else None
        if self._average:
            parts["average"] = self._average.module
        saved.restore(nn.ModuleDict(parts))
        if self._average and not saved.has("average"):  # The latest policy is the average, so it stands in.
            self._average.module.load_state_dict(read_policy(context.directory / LATEST_FILE).network.state_dict())
        self._learnt = nn.ModuleDict({"agent": self.agent, **parts})
        if self._average and self._average.resume(self.agent.network, self._notes.updates):
            self._notes.validations.best_frames = None  # They were all of a network that had lost its buffers.
        self.logger = Logger(context, context.directory, self._notes.frames, self._measures)

    def advance(self) -> None:
        source = self._source
        notes = self._notes
        rng = np.random.default_rng([source.settings.seed, notes.updates])
        if not source.prepare(rng):
            collected = self.envs.collect(self.agent.actor_params(), notes.frames, partial(source.plan, rng=rng))
            notes.frames += collected.frames
            source.record(collected, rng)
            self.agent.learn(collected.batch, self.imitation(rng))
            notes.updates += 1
            if self._average:
                self._average.update_parameters(self.agent.network)
            self._validate(is_last=False)
        self.logger.record_if_due(notes.frames)

    def imitation(self, rng: np.random.Generator) -> ImitationLoss:
        samplers = self._source.samplers()
        return partial(imitation_loss, self.agent.network, samplers, rng) if samplers else None

    def policy(self) -> Policy:
        """The one that is saved."""
        return policy_of(self._source.spec, self.agent, self._average.module if self._average else self.agent.network)

    def status(self) -> jobs.Status:
        status = self._source.status()
        trained = int(self.agent.steps) * self._source.spec.eval_config.env_spec.traits.frames_a_step
        own = {"training_frames": trained, **self._notes.validations.standing, **self._measures()}
        return status._replace(values={**status.values, **own})

    def save(self) -> None:
        """The checkpoint comes last, so that it names nothing that was not written. The database may be ahead of it."""
        directory = self._context.directory
        self._source.save()
        self._save_policies(directory)
        checkpoint.save(directory, self._learnt, self._notes, self._context.record)
        self.logger.save(self._notes.frames)
        self.save_period = max(checkpoint.save_period(directory), self._source.least_save_period)

    def finish(self) -> None:
        """Without a last evaluation, the last of the training could never give the best policy."""
        if not self.policy().spec.is_trained:
            self._context.observer.warn(UNTRAINED)
        if self._notes.updates and not self._notes.validations.is_up_to_date(self._notes.updates):
            self._validate(is_last=True)

    def _measures(self) -> Measures:
        return {**self.agent.measures(), **self._source.measures()}

    def _save_policies(self, directory: Path) -> None:
        """An earlier best policy is judged by the same rule as the latest, so it follows any change in that."""
        latest = self.policy()
        if self._notes.validations.is_best(self._notes.updates, self._notes.frames):
            latest.save(directory / LATEST_FILE, directory / BEST_FILE)
            return
        latest.save(directory / LATEST_FILE)
        best = read_policy(directory / BEST_FILE)
        if best.spec.success.describe() != latest.spec.success.describe():
            best.spec = best.spec.model_copy(update={"success": latest.spec.success})
            best.save(directory / BEST_FILE)

    def _validate(self, is_last: bool) -> None:
        """The seeds are always the same, so that two policies are compared on equal terms."""
        source = self._source
        notes = self._notes
        if not (plan := source.validation(is_last)):
            return
        pool = self.envs.pool
        seeds = range(_FIRST_VALIDATION_SEED, _FIRST_VALIDATION_SEED + plan.episodes)
        allowance = self._context.allowance(notes.frames, EVALUATION_OVERRUN).at_most(plan.most_frames)
        # Episodes that are played together are quicker, but none of them counts if the allowance runs out.
        affordable = min(plan.episodes, allowance.frames / plan.episode_frames)
        most = MOST_TOGETHER if source.spec.eval_config.env_spec.traits.has_quick_steps else _MOST_GAMES_TOGETHER
        together = max(min(int(affordable) // pool.size, most), 1)
        request = "evaluate", self.policy().to_bytes(), plan.cutoffs
        results = list(play_episodes(pool, request, seeds, together, allowance))
        notes.frames += sum(result.frames for result in results)
        if validation := notes.validations.add(results, plan.episodes, notes.updates, notes.frames):
            source.judge_by(source.spec.success.after(validation.endings))
            self.save()
            self.logger.plot(notes.frames, validation.curves)
            self._context.observer.say(notes.validations.describe_latest())
