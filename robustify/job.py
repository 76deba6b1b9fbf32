"""A Phase 2 job: making its folder, and training until a limit is reached."""

import math
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import torch
from sqlalchemy import Connection

from archive.postgres.address import Address
from archive.reader import read_job
from archive.rows import put_measures
from archive.writer import Writer, create_job, update_job
from goexplore import jobs
from goexplore.demonstrations import Demonstration
from goexplore.limits import Limits, extend, reached
from goexplore.policies.checkpoint import seconds_between_saves
from goexplore.policies.hardware import torch_threads, workers_for
from goexplore.workers.pool import Pool
from robustify import storing
from robustify.lessons import prepare
from robustify.player import Player
from robustify.reporting import Reporter, describe
from robustify.settings import RobustifySettings
from robustify.setup import Setup
from robustify.training import Training


def create(
    directory: Path,
    server: Address | None,
    given: Sequence[Demonstration],
    settings: RobustifySettings,
    limits: Limits,
    workers: int,
    observer: jobs.Observer,
) -> None:
    """Store a job that has its own copy of the demonstrations, and an untrained policy."""
    clock = jobs.Clock(0)
    spec, lessons, settings, bearings, frames = prepare(given, settings, limits, workers, observer)
    training = Training(*Setup.of(spec, lessons, settings, bearings), torch.device("cpu"))
    training.frames += frames
    with create_job(
        directory,
        server,
        kind="robustify",
        env=spec.env,
        settings=settings.model_dump(),
        limits=limits,
        versions=jobs.versions("torch"),
        counters=training.standing() | {"policy": spec.model_dump(), "bearings": bearings and bearings.model_dump()},
    ) as connection:
        storing.put_lessons(connection, lessons)
        update_job(connection, seconds=clock.seconds)
        training.save(directory)


def carry_on(writer: Writer, given: Limits, workers: int, device: torch.device, observer: jobs.Observer) -> list[str]:
    """Train from the last checkpoint. Returns the limits that were reached."""
    job = writer.transact(read_job)
    clock, setup = jobs.Clock(job.seconds), writer.transact(storing.read_setup)
    training = Training(*setup, device)
    training.load(writer.directory)
    standing = training.standing() | {"seconds": job.seconds}
    limits, stages = extend(job.limits, given, standing), training.curriculum.stages

    def store(connection: Connection) -> None:
        storing.put_progress(connection, training.frames, clock.seconds, stages, training.trials.done)
        put_measures(connection, training.frames, training.agent.measures())
        update_job(connection, limits=limits, seconds=clock.seconds, counters=job.counters | training.standing())

    def save() -> None:
        """The checkpoint goes first. It alone decides where training goes on, so the database may lag."""
        training.save(writer.directory)
        writer.transact(store)
        reporter.board.add(training.agent.measures(), training.frames)
        reporter.note_stages(stages, training.frames)

    size = workers_for(training.games, workers)
    with (
        Pool(partial(Player, *setup), size, setup.settings.worker_timeout) as pool,
        closing(Reporter(writer.directory, setup, training.frames, observer)) as reporter,
        torch_threads(workers - size),
        jobs.deferred_interrupt() as interrupt,
    ):
        save()
        observer.update(standing, limits, describe(stages))
        while not (reached(limits, standing) or interrupt.is_set()):
            with jobs.saving_if_play_fails(save):
                training.advance(pool)
            limit = limits.get("frames", math.inf)
            if stages[0].is_home and training.trials.is_due(training.frames, limit, setup.settings):
                save()
                trial = training.hold_trial(pool)
                save()
                reporter.note_trial(trial, trial is training.trials.best, stages)
            elif clock.is_due(seconds_between_saves(writer.directory)):
                save()
            standing = training.standing() | training.agent.measures() | {"seconds": clock.seconds}
            observer.update(standing, limits, describe(stages))
        save()
    return reached(limits, standing)
