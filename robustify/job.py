"""A Phase 2 job: making its folder, and training until a limit is reached."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import torch

from archive.errors import GoExploreError
from archive.reader import read_job
from archive.writer import Writer, create_job, update_job
from goexplore import jobs
from goexplore.cells.catalogue import DOMAINS
from goexplore.demonstrations import Demonstration
from goexplore.envs.atari import Atari
from goexplore.envs.games import find_game
from goexplore.limits import Limits, extend, reached
from goexplore.policies.policy import PolicySpec
from goexplore.policies.senses import Senses
from goexplore.workers.pool import Pool
from robustify import preparing, storing
from robustify.bearings import take_bearings
from robustify.landmarks import Landmarks
from robustify.player import Player
from robustify.reporting import Reporter, describe
from robustify.settings import RobustifySettings
from robustify.storing import Lesson, Setup
from robustify.training import Training

_SAVE_SECONDS = 10
_SHORTENING_SHARE = 0.1  # of a limit on frames, at most
_LEAST_GAMES_A_WORKER = 4


def find_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError):
        raise GoExploreError(f"This torch cannot use the device {name!r}. Try --device cpu.") from None
    return torch.device(name)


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

    spec = PolicySpec(
        env=env,
        senses=Senses(obs=settings.obs, **(domain.POLICY_SENSES if domain else {})),
        action_count=Atari(env).action_count,
        temperature=settings.temperature,
        target=max(each.score for each in trimmed),
    )
    training = Training(*Setup.of(spec, lessons, settings, bearings), torch.device("cpu"))
    training.frames += frames
    with create_job(
        directory,
        kind="robustify",
        env=env,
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
            update_job(connection, limits=limits, seconds=clock.seconds, counters=job.counters | training.standing())
        reporter.note_stages(stages, training.frames)

    size = min(workers, math.ceil(training.games / _LEAST_GAMES_A_WORKER))
    with (
        Pool(partial(Player, *setup), size, setup.settings.worker_timeout) as pool,
        closing(Reporter(writer.directory, setup, training.frames, observer)) as reporter,
        _torch_threads(max(1, workers - size)),
        jobs.deferred_interrupt() as interrupt,
    ):
        save()
        observer.update(standing, limits, describe(stages))
        while not (reached(limits, standing) or interrupt.is_set()):
            training.advance(pool)
            limit = limits.get("frames", math.inf)
            if stages[0].is_home and training.trials.is_due(training.frames, limit, setup.settings):
                save()
                trial = training.hold_trial(pool)
                save()
                reporter.note_trial(trial, trial is training.trials.best, stages)
            elif clock.is_due(_SAVE_SECONDS):
                save()
            standing = training.standing() | {"seconds": clock.seconds}
            observer.update(standing, limits, describe(stages))
        save()
    return reached(limits, standing)


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    """Threads that wait for a core busy with a worker make an update many times slower."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
