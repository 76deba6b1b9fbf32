"""A `train` job: making its folder, and training until a limit is reached."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import torch

from archive.postgres.address import Address
from archive.reader import read_job
from archive.rows import put_measures
from archive.writer import Writer, create_job, update_job
from goexplore import jobs
from goexplore.baselines.playing import players
from goexplore.baselines.settings import TrainSettings
from goexplore.baselines.training import Training
from goexplore.configuration import split_off
from goexplore.envs.recipes import Factory, Recipe
from goexplore.limits import Limits, extend, reached
from goexplore.policies import checkpoint
from goexplore.policies.board import Board
from goexplore.policies.fitting import fit
from goexplore.policies.policy import Policy, PolicySpec

_COUNTING_SECONDS = 1
# Measures go by frames, so that a curve is the same on any machine, and as fine for a tiny job as for a long one.
_MEASURING_SHARE, _MOST_UNMEASURED_FRAMES = 0.03, 10_000


def resolve(env: str | Factory, values: Mapping[str, Any]) -> tuple[PolicySpec, TrainSettings]:
    """The settings with the prefix `env.` are the environment's arguments."""
    for_agent, for_env = split_off("env", values)
    return fit(Recipe.of(env, for_env), TrainSettings, for_agent, "alone")


def create(
    directory: Path,
    server: Address | None,
    spec: PolicySpec,
    settings: TrainSettings,
    limits: Limits,
    start: Policy | None,
) -> None:
    training = Training(spec, settings, torch.device("cpu"))
    if start:
        training.start_from(start)
    with create_job(
        directory,
        server,
        kind="train",
        env=spec.env,
        settings=settings.model_dump(),
        limits=limits,
        versions=jobs.versions("torch"),
        counters=training.counters() | {"policy": spec.model_dump()},
    ):
        training.save(directory)


def carry_on(writer: Writer, given: Limits, workers: int, device: torch.device, observer: jobs.Observer) -> list[str]:
    """Train from the last checkpoint. Returns the limits that were reached."""
    job, directory = writer.transact(read_job), writer.directory
    spec, settings = PolicySpec.model_validate(job.counters["policy"]), TrainSettings.parse(job.settings)
    training, clock, counting = Training(spec, settings, device), jobs.Clock(job.seconds), jobs.Clock(0)
    training.load(directory)

    def standing(seconds: float) -> dict[str, Any]:
        shown = training.counters() | training.agent.measures() | {"seconds": seconds}
        return shown if training.has_played_enough() else shown | {"mean": None, "early_mean": shown["mean"]}

    now = standing(job.seconds)
    limits = extend(job.limits, given, now)

    def count() -> None:
        counters = job.counters | training.counters()
        writer.transact(partial(update_job, limits=limits, seconds=clock.seconds, counters=counters))

    def measure() -> float:
        """Returns the frames at which the next is due."""
        counters = training.counters()
        measures = training.agent.measures() | {"score/mean": counters["mean"], "score/episodes": counters["episodes"]}
        board.add(measures, training.frames)
        writer.transact(partial(put_measures, frames=training.frames, measures=measures))
        return training.frames + min(training.frames * _MEASURING_SHARE, _MOST_UNMEASURED_FRAMES)

    with (
        players(spec, settings, workers, device) as play,
        closing(Board(directory, training.frames)) as board,
        jobs.deferred_interrupt() as interrupt,
    ):
        measure_at = measure()
        count()
        while not (reached(limits, now) or interrupt.is_set()):
            observer.update(now, limits)
            with jobs.saving_if_play_fails(partial(training.save, directory), with_own_code=True):
                training.advance(play)
            if clock.is_due(checkpoint.seconds_between_saves(directory)):
                training.save(directory)
            if training.frames >= measure_at:
                measure_at = measure()
            if counting.is_due(_COUNTING_SECONDS):
                count()
            now = standing(clock.seconds)
        training.save(directory)
        measure()
        count()
        observer.update(now, limits)
    return reached(limits, now)
