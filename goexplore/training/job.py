"""The `train` job: an agent alone, with no archive and no restoring."""

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from archive.postgres.address import Address
from goexplore import jobs
from goexplore.agents.agent import RECENT_EPISODES, Agent
from goexplore.agents.settings import TrainSettings
from goexplore.cells.catalogue import cells_to_count
from goexplore.limits import Limits
from goexplore.policies.policy import Policy, PolicySpec
from goexplore.training import checkpoint
from goexplore.training.collector import Collector, TrainEnv, VecEnv
from goexplore.training.device import CPU, find_device
from goexplore.training.logger import Logger, Measures
from goexplore.training.saving import policy_of, save_policies


class Notes(BaseModel):
    """What a checkpoint holds beside the weights."""

    frames: int
    episodes: int
    scores: list[float]  # of the latest episodes


def create(
    directory: Path,
    server: Address | None,
    spec: PolicySpec,
    settings: TrainSettings,
    limits: Limits,
    start: Policy | None,
) -> None:
    spec = spec.starting_from(start.spec) if start else spec
    agent = Agent(spec.spaces, settings, CPU)
    if start:
        agent.adopt(start.network)
    counters = {"frames": 0, "episodes": 0, "mean": None, "policy": spec.model_dump()}
    with jobs.create(directory, server, "train", spec.env, settings.model_dump(), limits, counters, "torch"):
        save_policies(directory, Policy(spec, agent.network))
        checkpoint.save(directory, agent, Notes(frames=0, episodes=0, scores=[]))


def make_env(spec: PolicySpec, settings: TrainSettings, number: int, seed: int) -> TrainEnv:
    """Atari's rewards are clipped, as is usual."""
    env_spec = spec.eval_config.env_spec
    counted = cells_to_count(env_spec, spec.preprocessor.parts, settings.knowledge) if settings.counts_cells else None
    return TrainEnv(spec, seed, (lambda points: min(max(points, -1), 1)) if env_spec.is_atari else float, counted)


class TrainJob(jobs.Job):
    def __init__(self, context: jobs.Context) -> None:
        self._context, self._spec = context, PolicySpec.model_validate(context.record.counters["policy"])
        settings = TrainSettings.of_stored(context.record.settings)
        build = partial(Collector, self._spec, partial(make_env, self._spec, settings))
        self._envs = VecEnv(context, build, settings, settings.num_envs)
        self._agent = Agent(self._spec.spaces, settings, find_device(context.device))
        saved = checkpoint.Checkpoint(context.directory, context.record)
        saved.restore(self._agent)
        self._notes = saved.notes(Notes)
        self._logger = Logger(context, context.directory, self._notes.frames, self._measures)

    def advance(self) -> None:
        notes = self._notes
        batch, scores, frames = self._envs.collect(self._agent.actor_params(), notes.frames)
        self._agent.learn(batch)
        notes.frames += frames
        notes.episodes += len(scores)
        notes.scores = [*notes.scores, *scores][-RECENT_EPISODES:]
        self._logger.record_if_due(notes.frames)

    def status(self) -> jobs.Status:
        unsettled = ["mean"] if len(self._notes.scores) < RECENT_EPISODES else []
        return jobs.Status(self._counts() | self._agent.measures(), unsettled)

    def save(self) -> None:
        context, agent = self._context, self._agent
        save_policies(context.directory, policy_of(self._spec, agent, agent.network))
        checkpoint.save(context.directory, agent, self._notes, context.record)
        self._logger.save(self._notes.frames)
        context.commit(counters=self._counts())
        self.save_period = checkpoint.save_period(context.directory)

    def _counts(self) -> dict[str, Any]:
        notes = self._notes
        return {
            "frames": notes.frames,
            "episodes": notes.episodes,
            "mean": fmean(notes.scores) if notes.scores else None,
        }

    def _measures(self) -> Measures:
        counts = self._counts()
        return self._agent.measures() | {"score/mean": counts["mean"], "score/episodes": counts["episodes"]}
