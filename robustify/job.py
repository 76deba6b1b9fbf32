"""A Phase 2 job: making its folder, and training until a limit is reached."""

import math
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import torch

from archive.persistence import put_measures
from archive.reader import read_job
from archive.writer import Writer, create_job, update_job
from goexplore import jobs
from goexplore.cells.catalogue import DOMAINS
from goexplore.demonstrations import Demonstration
from goexplore.envs.games import find_game
from goexplore.envs.returning import with_restoring
from goexplore.limits import Limits, extend, reached
from goexplore.policies.checkpoint import seconds_between_saves
from goexplore.policies.fitting import fit
from goexplore.policies.hardware import torch_threads, workers_for
from goexplore.workers.pool import Pool
from robustify import preparing, storing
from robustify.bearings import Bearings, take_bearings
from robustify.general import set_conditions
from robustify.landmarks import Landmarks
from robustify.player import Player
from robustify.reporting import Reporter, describe
from robustify.settings import RobustifySettings
from robustify.storing import Lesson, Setup
from robustify.training import Training

_SHORTENING_SHARE = 0.1  # of a limit on frames, at most


def create(
    directory: Path,
    given: Sequence[Demonstration],
    settings: RobustifySettings,
    limits: Limits,
    workers: int,
    observer: jobs.Observer,
) -> None:
    """Store a job that has its own copy of the demonstrations, and an untrained policy."""
    clock, trimmed = jobs.Clock(0), preparing.check_and_trim(given)
    best, bearings, frames = max(trimmed, key=lambda each: each.score), None, 0
    spec, settings = fit(best.recipe, RobustifySettings, settings.model_dump(), "robustifier")
    spec = spec.model_copy(update={"temperature": settings.temperature, "target": best.score})
    if spec.conditions:
        conditions = set_conditions(spec.conditions, with_restoring(best.recipe)[0], best, settings)
        spec, lessons = spec.model_copy(update={"conditions": conditions}), [Lesson(each, []) for each in trimmed]
    else:
        lessons, bearings, frames = _prepare_atari(trimmed, settings, limits, workers, observer)
    training = Training(*Setup.of(spec, lessons, settings, bearings), torch.device("cpu"))
    training.frames += frames
    with create_job(
        directory,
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


def _prepare_atari(
    trimmed: Sequence[Demonstration], settings: RobustifySettings, limits: Limits, workers: int, observer: jobs.Observer
) -> tuple[list[Lesson], Bearings | None, int]:
    """Find landmarks and shortcuts. Also returns the frames used."""
    env = trimmed[0].env
    domain = DOMAINS.get(find_game(env)) if settings.knowledge else None
    bearings, frames = (
        take_bearings(trimmed, settings.stage_steps) if settings.find_player and not domain else (None, 0)
    )
    landmarks = Landmarks(env, settings.knowledge, bearings)
    affordable = limits.get("frames", math.inf) * _SHORTENING_SHARE / sum(len(each.actions) for each in trimmed)
    frames_a_step = int(min(settings.shortening, affordable)) if landmarks else 0
    lessons = []
    for each in trimmed:
        shortcuts, used = preparing.find_shortcuts(each, landmarks, frames_a_step, settings.seed, workers, observer)
        lessons.append(Lesson(each, shortcuts))
        frames += used
    return lessons, bearings, frames


def carry_on(writer: Writer, given: Limits, workers: int, device: torch.device, observer: jobs.Observer) -> list[str]:
    """Train from the last checkpoint. Returns the limits that were reached."""
    with writer.transaction() as connection:
        job = read_job(connection)
        clock, setup = jobs.Clock(job.seconds), storing.read_setup(connection)
    training = Training(*setup, device)
    training.load(writer.directory)
    standing = training.standing() | {"seconds": job.seconds}
    limits, stages = extend(job.limits, given, standing), training.curriculum.stages

    def save() -> None:
        """The checkpoint goes first. It alone decides where training goes on, so the database may lag."""
        training.save(writer.directory)
        with writer.transaction() as connection:
            storing.put_progress(connection, training.frames, clock.seconds, stages, training.trials.done)
            put_measures(connection, training.frames, training.agent.measures())
            update_job(connection, limits=limits, seconds=clock.seconds, counters=job.counters | training.standing())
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
