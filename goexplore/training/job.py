"""The `train` job: an agent alone, with no archive and no restoring."""

from collections import deque
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from archive.postgres.address import Address
from goexplore import jobs
from goexplore.agents.agent import RECENT_EPISODES, Agent
from goexplore.agents.settings import TrainSettings
from goexplore.cells.catalogue import cells_to_count
from goexplore.limits import Limits
from goexplore.policies.policy import BEST_FILE, LATEST_FILE, Policy, PolicySpec
from goexplore.training import checkpoint
from goexplore.training.collector import Collector, TrainEnv, VecEnv
from goexplore.training.device import CPU, find_device
from goexplore.training.logger import Logger, Measures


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
    counts = {"frames": 0, "episodes": 0, "mean": None}
    counters = counts | {"policy": spec.model_dump()}
    with jobs.create(directory, server, "train", spec.env, settings.model_dump(), limits, counters, "torch"):
        _save(directory, spec, agent, counts | {"scores": []})


def make_env(spec: PolicySpec, settings: TrainSettings, number: int, seed: int) -> TrainEnv:
    """Atari's rewards are clipped, as is usual."""
    recipe = spec.conditions.recipe
    counted = cells_to_count(recipe, spec.preprocessor.parts, settings.knowledge) if settings.counts_cells else None
    return TrainEnv(spec, seed, (lambda points: min(max(points, -1), 1)) if recipe.is_atari else float, counted)


class TrainJob(jobs.Job):
    def __init__(self, context: jobs.Context) -> None:
        self._context, self._spec = context, PolicySpec.model_validate(context.record.counters["policy"])
        settings = TrainSettings.parse(context.record.settings)
        build = partial(Collector, self._spec, partial(make_env, self._spec, settings))
        self._envs = VecEnv(context, build, settings, settings.num_envs)
        self._agent = Agent(self._spec.spaces, settings, find_device(context.device))
        notes = checkpoint.load(context.directory, self._agent)
        self._frames, self._episodes = notes["frames"], notes["episodes"]
        self._scores: deque[float] = deque(notes["scores"], maxlen=RECENT_EPISODES)
        self._logger = Logger(context, context.directory, self._frames, self._measures)

    def advance(self) -> None:
        batch, scores, frames = self._envs.collect(self._agent.actor_params())
        self._agent.learn(batch)
        self._frames, self._episodes = self._frames + frames, self._episodes + len(scores)
        self._scores.extend(scores)
        self._logger.record_if_due(self._frames)

    def status(self) -> jobs.Status:
        unsettled = ["mean"] if len(self._scores) < RECENT_EPISODES else []
        return jobs.Status(self._counts() | self._agent.measures(), unsettled)

    def save(self) -> None:
        directory = self._context.directory
        _save(directory, self._spec, self._agent, self._counts() | {"scores": list(self._scores)})
        self._logger.save(self._frames)
        self._context.commit(counters=self._counts())
        self.save_period = checkpoint.save_period(directory)

    def _counts(self) -> dict[str, Any]:
        mean = fmean(self._scores) if self._scores else None
        return {"frames": self._frames, "episodes": self._episodes, "mean": mean}

    def _measures(self) -> Measures:
        return self._agent.measures() | {"score/mean": self._counts()["mean"], "score/episodes": self._episodes}


def _save(directory: Path, spec: PolicySpec, agent: Agent, notes: dict[str, Any]) -> None:
    Policy(spec, agent.network).save(directory / BEST_FILE, directory / LATEST_FILE)
    checkpoint.save(directory, agent, notes)
