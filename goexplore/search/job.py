"""A Phase 1 job: making its folder, and running it until a limit is reached."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from archive import schema
from archive.errors import GoExploreError
from archive.memory import Archive
from archive.persistence import load_archive, put_measures, put_rows, save_archive
from archive.reader import read_job
from archive.trajectories import Segment, State
from archive.writer import Writer, create_job, refuse_existing, update_job
from goexplore import jobs, names
from goexplore.agents.catalogue import AGENTS
from goexplore.cells import catalogue
from goexplore.cells.base import DYING, Cells
from goexplore.cells.steering import find_hidden_player
from goexplore.envs.atari import MAX_EPISODE_STEPS, NOOP, Atari
from goexplore.envs.exactness import find_opening
from goexplore.limits import Limits, Standing, extend, reached
from goexplore.search.explorers import EXPLORERS, Student
from goexplore.search.loop import Search
from goexplore.search.regions import find_region
from goexplore.search.replaying import rebuild_snapshots
from goexplore.search.rollouts import Scout
from goexplore.search.selectors import SELECTORS
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import Pool

_COMMIT_SECONDS = 2


def resolve(settings: ExploreSettings, env: str) -> ExploreSettings:
    """Check the names in the settings, and put them in the form that is stored."""
    names.find("selector", settings.selector, SELECTORS)
    names.find("explorer", settings.explorer, {**EXPLORERS, **AGENTS})
    resolved = {name: names.absolute_reference(getattr(settings, name)) for name in ("selector", "explorer")}
    return settings.model_copy(update=resolved | {"cells": catalogue.resolve_cells(settings.cells, env)})


def create(directory: Path, env: str, settings: ExploreSettings, limits: Limits, extra: dict[str, Any]) -> None:
    """Store a run that has its first cell. `extra` is kept among its settings."""
    refuse_existing(directory)
    archive = first_archive(env, settings)
    features = next(iter(archive.cells.values())).features
    _check_goals(limits, features)
    stored = settings.model_dump() | extra
    with create_job(
        directory,
        kind="explore",
        env=env,
        settings=stored,
        limits=limits,
        versions=jobs.versions(),
        counters={},
    ) as connection:
        save_archive(connection, archive)


def first_archive(env: str, settings: ExploreSettings) -> Archive:
    archive = Archive()
    simulator = Atari(env, restores_screen=catalogue.needs_screen(settings.cells))
    if settings.cells == "downscale":
        archive.counters.resolution = [settings.width, settings.height, settings.levels]
        if settings.find_player:
            archive.counters.player_axes = [list(axis) for axis in find_hidden_player(simulator) or ()]
    cells = catalogue.make_cells(settings.cells, env, catalogue.Lens.of(archive.counters), simulator.grey.shape)
    noops, frames_checked = find_opening(env)
    _add_root(archive, simulator, cells, noops)
    archive.counters.overhead_frames = frames_checked + simulator.frames
    return archive


def _add_root(archive: Archive, simulator: Atari, cells: Cells, least_noops: int) -> None:
    """The first cell is the first state that is a place to return to, and whose screen can be restored."""
    simulator.reset()
    score = 0.0
    for length in range(1, MAX_EPISODE_STEPS):
        reward, ended = simulator.step(NOOP)
        score += reward
        if ended:
            break
        identity = cells.identify(simulator)
        if length > least_noops and identity is not None and identity is not DYING:
            root = State(Segment(0, None, 0, bytes([NOOP] * length)), length, score, 0.0, simulator.snapshot())
            cell = cells.describe(identity, simulator)
            archive.add_cell(cell.key, cell.features, find_region(archive, cell, 0.0), root)
            archive.offer_record("score", State(root.segment, length, score))
            return
    raise GoExploreError("The cell function names no cell for a player who waits at the start of the game.")


def _check_goals(limits: Limits, features: str | None) -> None:
    for goal, feature in (("rooms", "room"), ("level", "level")):
        if goal in limits and f'"{feature}":' not in (features or ""):
            raise GoExploreError(f"These cells do not know the {feature}, so --until {goal} could never be met.")


def stored_settings(values: dict[str, Any]) -> ExploreSettings:
    return ExploreSettings.parse(
        {name: value for name, value in values.items() if name in ExploreSettings.model_fields}
    )


def carry_on(
    writer: Writer, given: Limits, workers: int, observer: jobs.Observer, student: Student | None
) -> list[str]:
    """Explore from the last commit. Returns the limits that were reached."""
    with writer.transaction() as connection:
        job = read_job(connection)
    settings, clock = stored_settings(job.settings), jobs.Clock(job.seconds)
    with Pool(
        partial(Scout, job.env, settings, student.make_pilot if student else None), workers, settings.worker_timeout
    ) as pool:
        with _garbage_collection_paused(), writer.transaction() as connection:
            archive = load_archive(connection)
        _check_goals(given, next(iter(archive.cells.values())).features)
        simulator = Atari(job.env, restores_screen=catalogue.needs_screen(settings.cells))
        if rebuilt := rebuild_snapshots(archive, simulator):
            observer.say(f"Rebuilt {rebuilt} damaged or outdated snapshots by replay.")
        archive.counters.overhead_frames += simulator.frames

        with _garbage_collection_paused():
            search = Search(archive, settings, pool, student)
        standing = search.standing() | {"seconds": job.seconds}
        limits = extend(job.limits, given, standing)

        def measures() -> dict[str, float]:
            return student.measures() if student else {}

        def commit(is_routine: bool = False) -> None:
            if student:
                student.save(archive.counters.frames, is_urgent=not is_routine)
            archive.counters.redone_rollouts += pool.redone
            pool.redone = 0
            with writer.transaction() as connection:
                save_archive(connection, archive)
                _save_progress(connection, standing)
                put_measures(connection, archive.counters.frames, measures())
                update_job(connection, limits=limits, seconds=standing["seconds"])
            archive.mark_stored()

        with jobs.deferred_interrupt() as interrupt:
            commit()
            observer.update(standing, limits)
            while not (reached(limits, standing) or interrupt.is_set()):
                search.advance()
                standing = search.standing() | {"seconds": clock.seconds}
                if clock.is_due(_COMMIT_SECONDS):
                    commit(is_routine=True)
                observer.update({**standing, **measures()}, limits)
            commit()
    return reached(limits, standing)


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Opening a large archive makes millions of lasting objects. Scanning them again and again doubles its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # with the next line, this files them as old without a scan
        gc.unfreeze()
        if was_enabled:
            gc.enable()


def _save_progress(connection: Connection, standing: Standing) -> None:
    row = {"best_score" if name == "score" else name: value for name, value in standing.items()}
    put_rows(connection, schema.progress, [row])
