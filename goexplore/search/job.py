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
from archive.persistence import load_archive, save_archive
from archive.postgres.address import Address
from archive.reader import read_job
from archive.rows import put_measures, put_rows
from archive.writer import Writer, create_job, refuse_existing, update_job
from goexplore import jobs, names
from goexplore.agents.catalogue import all_agents
from goexplore.cells import catalogue
from goexplore.envs.recipes import Recipe
from goexplore.limits import Limits, Standing, extend, reached
from goexplore.search.explorers import EXPLORERS, Student
from goexplore.search.loop import Search
from goexplore.search.replaying import rebuild_snapshots
from goexplore.search.rollouts import Scout
from goexplore.search.selectors import SELECTORS
from goexplore.search.starting import first_archive
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import Pool, StartWorkers

_COMMIT_SECONDS = 2


def resolve(settings: ExploreSettings, recipe: Recipe) -> ExploreSettings:
    """Check the names in the settings, and put them in the form that is stored."""
    names.find("selector", settings.selector, SELECTORS)
    names.find("explorer", settings.explorer, {**EXPLORERS, **all_agents()})
    resolved = {name: names.absolute_reference(getattr(settings, name)) for name in ("selector", "explorer")}
    return settings.model_copy(update=resolved | {"cells": catalogue.resolve_cells(settings.cells, recipe)})


def create(
    directory: Path,
    server: Address | None,
    recipe: Recipe,
    settings: ExploreSettings,
    limits: Limits,
    extra: dict[str, Any],
) -> None:
    """Store a run that has its first cell. `extra` is kept among its settings."""
    refuse_existing(directory)
    archive = first_archive(recipe, settings)
    features = next(iter(archive.cells.values())).features
    _check_goals(limits, features)
    stored = settings.model_dump() | {"env": recipe.kwargs} | extra
    with create_job(
        directory,
        server,
        kind="explore",
        env=recipe.id,
        settings=stored,
        limits=limits,
        versions=jobs.versions(),
        counters={},
    ) as connection:
        save_archive(connection, archive)


def _check_goals(limits: Limits, features: str | None) -> None:
    for goal, feature in (("rooms", "room"), ("level", "level")):
        if goal in limits and f'"{feature}":' not in (features or ""):
            raise GoExploreError(f"These cells do not know the {feature}, so --until {goal} could never be met.")


def stored_settings(values: dict[str, Any]) -> ExploreSettings:
    return ExploreSettings.parse(
        {name: value for name, value in values.items() if name in ExploreSettings.model_fields}
    )


def local_workers(count: int) -> StartWorkers:
    return lambda build, timeout: Pool(build, count, timeout)


def carry_on(
    writer: Writer, given: Limits, start_workers: StartWorkers, observer: jobs.Observer, student: Student | None
) -> list[str]:
    """Explore from the last commit. Returns the limits that were reached."""
    job = writer.transact(read_job)
    settings, clock = stored_settings(job.settings), jobs.Clock(job.seconds)
    recipe, make_pilot = Recipe.of_job(job), student.make_pilot if student else None
    simulator = catalogue.simulator_for(settings.cells, recipe)
    build = partial(Scout, recipe, settings, job.counters.get("parts", []), make_pilot)
    with start_workers(build, settings.worker_timeout) as pool:
        with _garbage_collection_paused():
            archive = writer.transact(load_archive)
        _check_goals(given, next(iter(archive.cells.values())).features)
        if rebuilt := rebuild_snapshots(archive, simulator):
            observer.say(f"Rebuilt {rebuilt} damaged or outdated snapshots by replay.")
        archive.counters.overhead_frames += simulator.frames

        with _garbage_collection_paused():
            search = Search(archive, settings, pool, student)
        standing = search.standing() | {"seconds": job.seconds}

        def judged() -> Standing:
            return standing if search.has_a_result() else standing | {"score": None}

        limits = extend(job.limits, given, judged())

        def measures() -> dict[str, float]:
            return student.measures() if student else {}

        def store(connection: Connection) -> None:
            save_archive(connection, archive)
            _save_progress(connection, standing)
            put_measures(connection, archive.counters.frames, measures())
            update_job(connection, limits=limits, seconds=standing["seconds"])

        def commit(is_routine: bool = False) -> None:
            if student:
                student.save(archive.counters.frames, is_urgent=not is_routine)
            archive.counters.redone_rollouts += pool.redone
            pool.redone = 0
            writer.transact(store)
            archive.mark_stored()

        with jobs.deferred_interrupt() as interrupt:
            commit()
            observer.update(standing, limits)
            while not (reached(limits, judged()) or interrupt.is_set()):
                with jobs.saving_if_play_fails(commit):
                    search.advance()
                standing = search.standing() | {"seconds": clock.seconds}
                if clock.is_due(_COMMIT_SECONDS):
                    commit(is_routine=True)
                observer.update({**standing, **measures()}, limits)
            commit()
    return reached(limits, judged())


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
