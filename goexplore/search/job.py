"""The Phase 1 job: checking its environment, storing its first cell, and going on from what is stored."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection

from archive import schema
from archive.memory import Archive
from archive.persistence import load_archive, save_archive
from archive.postgres.address import Address
from archive.rows import put_rows
from archive.trajectories import Action, Segment, State, as_actions
from archive.writer import refuse_existing
from goexplore import jobs, registry
from goexplore.agents.catalogue import all_agents
from goexplore.cells import catalogue
from goexplore.cells.base import DYING, Cells
from goexplore.cells.ram import find_hidden_player
from goexplore.envs.checks import examine
from goexplore.envs.determinism import find_opening, with_first_state
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import MAX_EPISODE_STEPS, Recipe
from goexplore.errors import GoExploreError
from goexplore.limits import Limits
from goexplore.search.explorers import EXPLORERS, ExplorerLearner
from goexplore.search.loop import Search
from goexplore.search.merge import find_region
from goexplore.search.rebuild import rebuild_snapshots
from goexplore.search.records import replay_records
from goexplore.search.rollouts import RolloutWorker
from goexplore.search.selectors import SELECTORS
from goexplore.search.snapshots import SnapshotBudget
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import StartWorkers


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
    warn: Callable[[str], None],
) -> None:
    """Store a run that has its first cell. `extra` is kept among its settings."""
    refuse_existing(directory)
    archive = first_archive(recipe, settings, warn)
    features = next(iter(archive.cells.values())).features
    _check_goals(limits, features)
    stored = settings.model_dump() | {"env": recipe.kwargs} | extra
    with jobs.create(directory, server, "explore", recipe.id, stored, limits, {}) as connection:
        save_archive(connection, archive)


def _check_goals(limits: Limits, features: str | None) -> None:
    for goal, feature in (("rooms", "room"), ("level", "level")):
        if goal in limits and f'"{feature}":' not in (features or ""):
            raise GoExploreError(f"These cells do not know the {feature}, so --until {goal} could never be met.")


def stored_settings(values: dict[str, Any]) -> ExploreSettings:
    return ExploreSettings.parse(
        {name: value for name, value in values.items() if name in ExploreSettings.model_fields}
    )


class ExploreJob(jobs.Job):
    def __init__(
        self,
        context: jobs.Context,
        given: Limits,
        start_workers: StartWorkers,
        make_learner: Callable[[], ExplorerLearner] | None,
    ) -> None:
        record, self._context = context.record, context
        settings, self._recipe = stored_settings(record.settings), with_first_state(Recipe.of_job(record))
        with _garbage_collection_paused():
            archive = context.writer.transact(load_archive)
        _check_goals(given, next(iter(archive.cells.values())).features)
        simulator = catalogue.simulator_for(settings.cells, self._recipe)
        budget = None if self._recipe.is_atari else SnapshotBudget(settings.snapshot_memory)  # a game's are stored
        if rebuilt := rebuild_snapshots(archive, settings, simulator, budget):
            context.observer.say(f"Rebuilt {rebuilt} damaged or outdated snapshots by replay.")
        archive.counters.overhead_frames += simulator.frames
        learner = self._learner = make_learner() if make_learner else None
        build = partial(
            RolloutWorker, self._recipe, settings, archive.counters.parts, learner.make_actor if learner else None
        )
        self._pool = context.enter_context(start_workers(build, settings.worker_timeout))
        with _garbage_collection_paused():
            self._search = Search(archive, settings, self._pool, learner, budget)

    def advance(self) -> None:
        self._search.advance()

    def status(self) -> jobs.Status:
        measures = self._learner.measures() if self._learner else {}
        return jobs.Status(self._search.standing() | measures, [] if self._search.has_a_result() else ["score"])

    def finish(self) -> None:
        if fault := replay_records(self._search.archive, self._recipe):
            self.save()
            raise GoExploreError(fault)

    def save(self) -> None:
        archive, row = self._search.archive, self._search.standing() | {"seconds": self._context.seconds}
        row["best_score"] = row.pop("score")

        def store(connection: Connection) -> None:
            save_archive(connection, archive)
            put_rows(connection, schema.progress, [row])

        if self._learner:
            self.save_period = self._learner.save(archive.counters.frames)
        archive.counters.redone_rollouts += self._pool.redone
        self._pool.redone = 0
        self._context.commit(store)
        archive.mark_stored()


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


def first_archive(recipe: Recipe, settings: ExploreSettings, warn: Callable[[str], None]) -> Archive:
    """Once the environment has passed its checks."""
    archive = Archive()
    counters = archive.counters
    if recipe.is_atari:
        noops, frames_checked = find_opening(recipe)
        least_steps = noops + 1  # one more, for a screen that can be restored
    else:
        found = examine(recipe, warn, returns=True, reads_observations=settings.cells == "observation")
        recipe, frames_checked, least_steps = found.recipe, found.frames, 0
        counters.restoring, counters.remakes = recipe.restoring, recipe.remakes
        if settings.cells == "observation":
            counters.parts = [part.model_dump() for part in found.parts]
    simulator = catalogue.simulator_for(settings.cells, recipe)
    if settings.cells == "downscale":
        counters.resolution = [settings.width, settings.height, settings.levels]
        if settings.find_player:
            counters.player_axes = [list(axis) for axis in find_hidden_player(simulator) or ()]
    cells = catalogue.make_cells(settings, catalogue.CellParams.of(counters), counters.parts, simulator)
    _add_root(archive, simulator, cells, least_steps)
    counters.overhead_frames = frames_checked + simulator.frames
    return archive


def _add_root(archive: Archive, simulator: Simulator, cells: Cells, least_steps: int) -> None:
    """The first cell is the first state of a player who waits that is a place to return to."""
    simulator.reset()
    wait, score, rng = simulator.controls.from_agent(simulator.controls.noop), 0.0, np.random.default_rng(0)
    actions: list[Action] = []
    for length in range(MAX_EPISODE_STEPS):
        identity = cells.identify(simulator) if length >= least_steps else None
        if identity is not None and identity is not DYING:
            root = State(Segment(0, None, 0, as_actions(actions)), length, score, 0.0, simulator.snapshot())
            cell = cells.describe(identity, simulator)
            archive.add_cell(cell.key, cell.features, find_region(archive, cell, 0.0), root)
            archive.offer_record("score", State(root.segment, length, score))
            return
        actions.append(simulator.allowed(wait, rng))
        reward, done = simulator.step(actions[-1])
        score += reward
        if done:
            break
    raise GoExploreError("The cell function names no cell for a player who waits at the start of the game.")
