"""The search, a batch at a time. Unless its explorer learns, it depends on the archive and the settings alone."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain

import numpy as np

from archive.memory import Archive, Cell, Plan, Proposal, Region, Rollout
from goexplore import registry, watchdog
from goexplore.cells.catalogue import CellParams
from goexplore.envs.generators import globals_preserved
from goexplore.errors import after_actions
from goexplore.search import downscaled, last_room, tours
from goexplore.search.downscaled import Sweep
from goexplore.search.expansions import Expansions
from goexplore.search.explorers import ExplorerLearner
from goexplore.search.merge import PATIENCE, clear_counts, merge
from goexplore.search.rollouts import RolloutRequest, RolloutResult, Stream, generator
from goexplore.search.routes import Routes
from goexplore.search.selectors import SELECTORS
from goexplore.search.selectors.frontier import Frontier
from goexplore.search.selectors.paper import Paper
from goexplore.search.snapshots import SnapshotBudget, Start
from goexplore.search.standing import Extent
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import Task, Workers

# Each time a region has been stuck this many times over, it forgets which novelty atoms its safe cells have shown.
# Screens with other timing can then become cells, and may lead further.
_RENEWAL = 3
_AT_DEAD_ENDS = (2, 4, 6)  # of every 8 rollouts. The odd ones are for uncharted areas.
_RANDOM_EVERY = 16  # rollouts, even while there are cells to expand, as those may never run out


class Search:
    def __init__(
        self,
        archive: Archive,
        settings: ExploreSettings,
        pool: Workers,
        learner: ExplorerLearner | None = None,
        budget: SnapshotBudget | None = None,
        branches: int = 0,
        rollout_every: int = _RANDOM_EVERY,
    ) -> None:
        """`branches` is the number of actions, if each is to be tried from each cell. Then only one choice in
        `rollout_every` is left to the explorer."""
        self._rollout_every = rollout_every
        self.archive, self._budget, self._branches = archive, budget, branches
        self._settings, self._pool, self._learner = settings, pool, learner
        self._params = learner and learner.actor_params()
        self._make_selector = registry.find("selector", settings.selector, SELECTORS)
        if (settings.method, settings.selector, settings.cells) == ("paper", "paper", "domain"):
            self._make_selector = partial(Paper, joins_rooms=True)
        # Without workers, a restore would also put back the global generators that a user's selector draws from.
        self._apart = nullcontext if settings.selector in SELECTORS else globals_preserved
        self._tasks: deque[Task] = deque(map(self._submit, archive.planned))
        # Of the batch in hand. If it began before a pause, any cell may have been touched.
        self._touched = list(archive.cells.values()) if archive.counters.batch_left else []
        self._played: list[RolloutResult] = []
        self.steps, self.seconds = 0, 0.0  # of the actions in the rollouts that have been merged since it was made
        self._index()

    def advance(
        self,
        on_merge: Callable[[Extent], None] = lambda extent: None,
        most_frames: float = math.inf,
        seconds_left: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """Keep `lag` batches running beyond the oldest, then merge that one, as far as the frames and the time go.

        The next call finishes a batch that was cut short before it plans any more, so a cut changes no archive.
        """
        archive, counters = self.archive, self.archive.counters
        if not counters.batch_left:
            self._begin_batch()
        while counters.batch_left:
            try:
                with watchdog.giving_up_after(seconds_left()), self._apart():
                    branches = self._result(archive.planned[0])
            except watchdog.TimeIsUp:
                return
            self._touched += self._merge(archive.planned[0], branches)
            self._played += branches
            counters.batch_left -= 1
            on_merge(self.extent)
            if counters.batch_left and counters.frames >= most_frames:
                return
        self._end_batch()

    def _begin_batch(self) -> None:
        archive, settings = self.archive, self._settings
        if downscaled.retuning_is_due(archive, settings) and not archive.planned:
            downscaled.retune(archive, settings, self._pool)
            self._index()
        if not archive.planned or not downscaled.retuning_is_due(archive, settings):
            self._plan(settings.batch_size * (settings.lag + 1) - len(archive.planned))
        archive.counters.batch_left = min(len(archive.planned), settings.batch_size)
        archive.counters.batch_start = archive.planned[0].number

    def _end_batch(self) -> None:
        counters = self.archive.counters
        if self._settings.method == "paper":
            renewed = clear_counts(dict.fromkeys(self._touched), counters.batch_start)
            self.archive.changes.counted_cells.update(renewed)  # the batch's first part may have been saved
            self._update(renewed)
        if self._learner:
            self._learner.learn([result.rollout for result in self._played], counters.frames)
            self._params = self._learner.actor_params()
        self._touched.clear()
        self._played.clear()

    def _result(self, rollout: Rollout) -> list[RolloutResult]:
        """One for each of its branches."""
        with after_actions(rollout.start.actions):
            result = self._pool.result(self._tasks[0])
        self._tasks.popleft()
        return result if "expands" in rollout.plan else [result]

    def _merge(self, rollout: Rollout, branches: list[RolloutResult]) -> list[Cell]:
        archive, counters, start = self.archive, self.archive.counters, rollout.start
        counters.frames += branches[0].frames
        counters.overhead_frames += branches[0].overhead_frames
        start.snapshot, found = branches[0].rebuilt_start or start.snapshot, set()
        for number, result in enumerate(branches, start=rollout.number):
            found.update(merge(archive, rollout._replace(number=number), result, self._settings))
            self.steps += len(result.actions)
            self.seconds += result.seconds
            for screen in result.screens:
                archive.add_sample(screen, self._settings.sample_size)
        archive.finish_rollout()
        touched = sorted(found, key=lambda cell: cell.id)
        self._update(touched)
        if self._budget:
            for cell in touched:
                self._budget.note(cell, is_used=cell.state is start)
        self.extent.note(touched)
        return touched

    def _index(self) -> None:
        archive, settings = self.archive, self._settings
        self._selector, self._sweep = self._make_selector(archive), Sweep(archive, settings)
        self._expansions = Expansions(archive) if self._branches else None
        self._routes = Routes(archive) if settings.reuse_routes and not self._learner else None
        self.extent = Extent(archive.cells.values())

    def _update(self, cells: list[Cell]) -> None:
        for index in (self._selector, self._sweep, self._expansions, self._routes):
            if index:
                index.update(cells)

    def _plan(self, count: int) -> None:
        archive, settings = self.archive, self._settings
        rng = generator(settings.seed, Stream.SELECTING, archive.counters.rollouts)
        due: Iterator[Proposal] = ((cell, {}) for cell in last_room.sweep(archive, settings.last_room_rollouts))
        uncharted, is_touring = list[Region](), False
        if self._routes:
            # Levels would put the prizes back, and a tour counts each once.
            is_touring = settings.tours and self.extent.level is None and self._routes.is_late()
            due = chain(tours.due(archive) if is_touring else (), due, self._routes.due(rng))
            uncharted = self._routes.uncharted()
        for number in range(1, count + 1):
            if self._expansions and number % self._rollout_every:
                if cell := self._expansions.choose():
                    self._queue(cell, {"expands": True})
                    continue
                # Those under way will bring more cells to expand, at a fraction of a random rollout's cost. But once
                # they collect points, they may chase small ones to the episode's end, and leave no time for the rest.
                gains = [rollout.start.gain for rollout in archive.planned if "expands" in rollout.plan]
                if gains and not any(gains):
                    break
            proposal = next(due, None)
            if not proposal and self._routes and is_touring and number % 8 in _AT_DEAD_ENDS:
                proposal = self._routes.at_a_dead_end(rng)
            self._queue(*proposal or self._choose(rng, uncharted if number % 2 else []))

    def _queue(self, cell: Cell, plan: Plan) -> None:
        archive, settings, region = self.archive, self._settings, cell.region
        region.is_refined |= 0 < settings.stuck_after <= region.idle and not archive.counters.resolution
        # Only a lost life may lead out of it.
        past_deaths = not settings.stop_at_death or (settings.method != "paper" and region.idle >= PATIENCE)
        plan |= {"refines": True} if region.is_refined else {}
        plan |= {"sees_ends": True} if archive.counters.goals else {}
        rollout = archive.plan(cell, past_deaths, self._branches if "expands" in plan else 1, **plan)
        self._tasks.append(self._submit(rollout))
        self._update([cell])
        if settings.stuck_after and region.idle % (settings.stuck_after * _RENEWAL) == 0:
            region.safe_atoms = 0

    def _choose(self, rng: np.random.Generator, favoured: list[Region]) -> Proposal:
        cell = self._selector.choose_among(favoured) if isinstance(self._selector, Frontier) else None
        if cell is None and (swept := self._sweep.choose(rng)):
            return swept
        cell = cell or self._selector.choose(rng)
        return (self._routes and self._routes.propose(cell.region, rng)) or (cell, {})

    def _submit(self, rollout: Rollout) -> Task:
        cell_params, start = CellParams.of(self.archive.counters), Start.of(rollout.start)
        features = self.archive.cells[rollout.key].features
        request = RolloutRequest(
            rollout.number, start, rollout.past_deaths, cell_params, self._params, rollout.plan, features
        )
        return self._pool.submit("expand" if "expands" in rollout.plan else "explore", request)
