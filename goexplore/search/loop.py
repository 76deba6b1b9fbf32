"""The search, a batch at a time. Unless its explorer learns, it depends on the archive and the settings alone."""

import json
from collections import deque
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial

from archive.memory import Archive, Cell, Rollout, best_record
from goexplore import registry
from goexplore.cells.catalogue import CellParams
from goexplore.envs.generators import globals_preserved
from goexplore.search import downscaled
from goexplore.search.downscaled import Sweep
from goexplore.search.explorers import ExplorerLearner
from goexplore.search.merge import clear_counts, merge
from goexplore.search.rollouts import RolloutRequest, Stream, generator
from goexplore.search.selectors import SELECTORS
from goexplore.search.selectors.paper import Paper
from goexplore.search.snapshots import SnapshotBudget, Start
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import Task, Workers

# A region that has yielded nothing for this many rollouts may be one that only a lost life leads out of.
_PATIENCE = 1000
# Each time a region has been stuck this many times over, it forgets which novelty atoms its safe cells have shown.
# Screens with other timing can then become cells, and may lead further.
_RENEWAL = 3


class Search:
    def __init__(
        self,
        archive: Archive,
        settings: ExploreSettings,
        pool: Workers,
        learner: ExplorerLearner | None = None,
        budget: SnapshotBudget | None = None,
    ) -> None:
        self.archive, self._budget = archive, budget
        self._settings, self._pool, self._learner = settings, pool, learner
        self._params = learner and learner.actor_params()
        self._make_selector = registry.find("selector", settings.selector, SELECTORS)
        if (settings.method, settings.selector, settings.cells) == ("paper", "paper", "domain"):
            self._make_selector = partial(Paper, joins_rooms=True)
        # Without workers, a restore would also put back the global generators that a user's selector draws from.
        self._apart = nullcontext if settings.selector in SELECTORS else globals_preserved
        self._tasks: deque[Task] = deque(map(self._submit, archive.planned))
        self._index()
        self._rooms: set[tuple[int | None, object]] = set()
        self._level: int | None = None
        self._areas: set[str] = set()
        self._survey(archive.cells.values())

    def advance(self) -> None:
        """Keep `lag` batches running beyond the oldest, then merge that one."""
        archive, settings = self.archive, self._settings
        if downscaled.retuning_is_due(archive, settings) and not archive.planned:
            downscaled.retune(archive, settings, self._pool)
            self._index()
        if not archive.planned or not downscaled.retuning_is_due(archive, settings):
            self._plan(settings.batch_size * (settings.lag + 1) - len(archive.planned))

        # The whole batch is in hand before any of it is merged, so a failure leaves no half batch.
        with self._apart():
            results = [self._pool.result(self._tasks.popleft()) for _ in range(settings.batch_size)]
        first_rollout, all_touched = archive.planned[0].number, []
        for result in results:
            archive.counters.frames += result.frames
            archive.counters.overhead_frames += result.overhead_frames
            start = archive.planned[0].start
            start.snapshot = result.rebuilt_start or start.snapshot
            touched = merge(archive, archive.planned[0], result, settings)
            all_touched += touched
            archive.finish_rollout()
            self._update(touched)
            if self._budget:
                for cell in touched:
                    self._budget.note(cell, is_used=cell.state is start)
            self._survey(touched)
            for screen in result.screens:
                archive.add_sample(screen, settings.sample_size)
        if settings.method == "paper":
            self._update(clear_counts(dict.fromkeys(all_touched), first_rollout))
        if self._learner:
            self._learner.learn([result.rollout for result in results], archive.counters.frames)
            self._params = self._learner.actor_params()

    def standing(self) -> dict[str, float | None]:
        scores = {name: state.score for name, state in self.archive.records.items()}
        return {
            "frames": self.archive.counters.frames,
            "cells": len(self.archive.cells),
            "score": scores[best_record(scores)],
            "rooms": len(self._rooms) or None,
            "level": self._level,
        }

    def has_a_result(self) -> bool:
        """Where steps only cost, a score means nothing until an episode has finished."""
        return "finished" in self.archive.records or self.archive.records["score"].score > 0

    def _index(self) -> None:
        self._selector, self._sweep = self._make_selector(self.archive), Sweep(self.archive, self._settings)

    def _update(self, cells: list[Cell]) -> None:
        self._selector.update(cells)
        self._sweep.update(cells)

    def _plan(self, count: int) -> None:
        rng = generator(self._settings.seed, Stream.SELECTING, self.archive.counters.rollouts)
        stuck_after = self._settings.stuck_after
        for _ in range(count):
            cell = self._sweep.choose() or self._selector.choose(rng)
            is_out_of_patience = self._settings.method != "paper" and cell.region.idle >= _PATIENCE
            past_deaths = not self._settings.stop_at_death or is_out_of_patience
            self._tasks.append(self._submit(self.archive.plan(cell, past_deaths)))
            self._update([cell])
            if stuck_after and cell.region.idle % (stuck_after * _RENEWAL) == 0:
                cell.region.safe_atoms = 0

    def _submit(self, rollout: Rollout) -> Task:
        cell_params, start = CellParams.of(self.archive.counters), Start.of(rollout.start)
        request = RolloutRequest(rollout.number, start, rollout.past_deaths, cell_params, self._params)
        return self._pool.submit("explore", request)

    def _survey(self, cells: Iterable[Cell]) -> None:
        """Note the rooms and levels reached. All cells of an area share both."""
        for cell in cells:
            if cell.features and cell.region.area not in self._areas:
                self._areas.add(cell.region.area)
                features = json.loads(cell.features)
                level = features.get("level")
                if "room" in features:
                    self._rooms.add((level, features["room"]))
                if level is not None:
                    self._level = level if self._level is None else max(level, self._level)
