"""A Phase 1 job: making its folder, and running it until a limit is reached."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from archive import schema
from archive.memory import Archive
from archive.persistence import load_archive, save_archive
from archive.postgres.address import Address
from archive.reader import read_job
from archive.rows import put_measures, put_rows
from archive.trajectories import Segment, State, as_actions
from archive.writer import Writer, create_job, refuse_existing, update_job
from goexplore import jobs, registry
from goexplore.agents.catalogue import all_agents
from goexplore.cells import catalogue
from goexplore.cells.base import DYING, Cells
from goexplore.cells.position_bytes import find_hidden_player
from goexplore.envs.atari import MAX_EPISODE_STEPS, Atari
from goexplore.envs.determinism import find_opening, with_restoring
from goexplore.envs.observations import find_parts
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import Recipe
from goexplore.errors import GoExploreError
from goexplore.limits import Limits, Standing, extend, reached
from goexplore.search.explorers import EXPLORERS, ExplorerLearner
from goexplore.search.loop import Search
from goexplore.search.merge import find_region
from goexplore.search.rebuild import rebuild_snapshots
from goexplore.search.rollouts import RolloutWorker
from goexplore.search.selectors import SELECTORS
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import Pool, StartWorkers

_COMMIT_SECONDS = 2


def resolve(settings: ExploreSettings, recipe: Recipe) -> ExploreSettings:
    """Check the names in the settings, and put them in the form that is stored."""
    registry.find("selector", settings.selector, SELECTORS)
    registry.find("explorer", settings.explorer, {**EXPLORERS, **all_agents()})
    resolved = {name: registry.absolute_reference(getattr(settings, name)) for name in ("selector", "explorer")}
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
    writer: Writer, given: Limits, start_workers: StartWorkers, observer: jobs.Observer, learner: ExplorerLearner | None
) -> list[str]:
    """Explore from the last commit. Returns the limits that were reached."""
    job = writer.transact(read_job)
    settings, clock = stored_settings(job.settings), jobs.Clock(job.seconds)
    recipe, make_actor = Recipe.of_job(job), learner.make_actor if learner else None
    simulator = catalogue.simulator_for(settings.cells, recipe)
    build = partial(RolloutWorker, recipe, settings, job.counters.get("parts", []), make_actor)
    with start_workers(build, settings.worker_timeout) as pool:
        with _garbage_collection_paused():
            archive = writer.transact(load_archive)
        _check_goals(given, next(iter(archive.cells.values())).features)
        if rebuilt := rebuild_snapshots(archive, simulator):
            observer.say(f"Rebuilt {rebuilt} damaged or outdated snapshots by replay.")
        archive.counters.overhead_frames += simulator.frames

        with _garbage_collection_paused():
            search = Search(archive, settings, pool, learner)
        standing = search.standing() | {"seconds": job.seconds}

        def judged() -> Standing:
            return standing if search.has_a_result() else standing | {"score": None}

        limits = extend(job.limits, given, judged())

        def measures() -> dict[str, float]:
            return learner.measures() if learner else {}

        def store(connection: Connection) -> None:
            save_archive(connection, archive)
            _save_progress(connection, standing)
            put_measures(connection, archive.counters.frames, measures())
            update_job(connection, limits=limits, seconds=standing["seconds"])

        def commit(is_routine: bool = False) -> None:
            if learner:
                learner.save(archive.counters.frames, is_urgent=not is_routine)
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


def first_archive(recipe: Recipe, settings: ExploreSettings) -> Archive:
    archive = Archive()
    counters, simulator = archive.counters, catalogue.simulator_for(settings.cells, recipe)
    if isinstance(simulator, Atari):
        if settings.cells == "downscale":
            counters.resolution = [settings.width, settings.height, settings.levels]
            if settings.find_player:
                counters.player_axes = [list(axis) for axis in find_hidden_player(simulator) or ()]
        noops, frames_checked = find_opening(recipe.id)
        least_steps = noops + 1  # one more, for a screen that can be restored
    else:
        checked, frames_checked = with_restoring(recipe)
        counters.restoring, least_steps = checked.restoring, 0
        if settings.cells == "observation":
            counters.parts = [part.model_dump() for part in find_parts(simulator)]
    cells = catalogue.make_cells(settings, recipe.id, catalogue.CellParams.of(counters), counters.parts, simulator)
    _add_root(archive, simulator, cells, least_steps)
    counters.overhead_frames = frames_checked + simulator.frames
    return archive


def _add_root(archive: Archive, simulator: Simulator, cells: Cells, least_steps: int) -> None:
    """The first cell is the first state of a player who waits that is a place to return to."""
    simulator.reset()
    wait, score = simulator.controls.from_agent(simulator.controls.at_rest), 0.0
    for length in range(MAX_EPISODE_STEPS):
        identity = cells.identify(simulator) if length >= least_steps else None
        if identity is not None and identity is not DYING:
            root = State(Segment(0, None, 0, as_actions([wait] * length)), length, score, 0.0, simulator.snapshot())
            cell = cells.describe(identity, simulator)
            archive.add_cell(cell.key, cell.features, find_region(archive, cell, 0.0), root)
            archive.offer_record("score", State(root.segment, length, score))
            return
        reward, ended = simulator.step(wait)
        score += reward
        if ended:
            break
    raise GoExploreError("The cell function names no cell for a player who waits at the start of the game.")
