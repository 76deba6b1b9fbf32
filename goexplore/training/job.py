"""The `train` job: an agent alone, whose episodes all begin at reset."""

from collections.abc import Callable
from functools import partial
from statistics import fmean

import numpy as np
from pydantic import Field

from goexplore import jobs
from goexplore.agents.agent import RECENT_EPISODES
from goexplore.agents.settings import TrainSettings
from goexplore.cells.catalogue import cells_to_count
from goexplore.policies.policy import Policy, PolicySpec
from goexplore.training.collector import Collected, Collector, TrainEnv
from goexplore.training.logger import Measures
from goexplore.training.trainer import EpisodeSource, Notes, Trainer, start_training


class TrainNotes(Notes):
    episodes: int = 0
    scores: list[float] = Field(default_factory=list)  # of the latest episodes

    @property
    def counters(self) -> dict[str, float | None]:
        return {"frames": self.frames, "episodes": self.episodes, "mean": fmean(self.scores) if self.scores else None}


def create_training(new: jobs.NewJob, spec: PolicySpec, settings: TrainSettings, start: Policy | None) -> None:
    spec = spec.starting_from(start.spec) if start else spec
    notes = TrainNotes(frames=0)
    counters = {**notes.counters, "policy": spec.model_dump()}
    with new.store("train", spec.env, settings.model_dump(), counters, "torch"):
        start_training(new.directory, spec, settings, notes, start.network if start else None)


def open_job(context: jobs.Context) -> jobs.Job:
    spec = PolicySpec.model_validate(context.record.counters["policy"])
    return Trainer(context, FromReset(context, spec, TrainSettings.of_stored(context.record.settings)))


def make_env(spec: PolicySpec, settings: TrainSettings, number: int, seed: int) -> TrainEnv:
    """A game's rewards are clipped, as is usual."""
    env_spec = spec.eval_config.env_spec
    counted = cells_to_count(env_spec, spec.preprocessor.parts, settings.knowledge) if settings.counts_cells else None
    return TrainEnv(spec, seed, _clipped if env_spec.traits.pays_in_points else float, counted)


def _clipped(points: float) -> float:
    return min(max(points, -1), 1)


class FromReset(EpisodeSource):
    NOTES = TrainNotes
    notes: TrainNotes

    def collector(self) -> Callable[[], Collector]:
        return partial(Collector, self.spec, partial(make_env, self.spec, self.settings))

    def record(self, collected: Collected, rng: np.random.Generator) -> None:
        self.notes.episodes += len(collected.reports)
        self.notes.scores = [*self.notes.scores, *collected.reports][-RECENT_EPISODES:]

    def measures(self) -> Measures:
        return {"score/mean": self.notes.counters["mean"], "score/episodes": self.notes.episodes}

    def status(self) -> jobs.Status:
        return jobs.Status(self.notes.counters, ["mean"] if len(self.notes.scores) < RECENT_EPISODES else [])

    def save(self) -> None:
        self.context.commit(counters=self.notes.counters)
