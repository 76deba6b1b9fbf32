"""The search, a batch at a time. Unless its explorer learns, it depends on the archive and the settings alone."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from itertools import islice
from typing import Any

from archive.memory import Archive, Cell, Region, Rollout, RolloutPlan
from goexplore import watchdog
from goexplore.cells.catalogue import OBSERVING, CellParams, simulator_for
from goexplore.envs.generators import globals_preserved
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import after_actions
from goexplore.search.explorers import ExplorerLearner
from goexplore.search.heuristics import Heuristic, Planning, Proposals
from goexplore.search.heuristics.detail import DetailTuner
from goexplore.search.heuristics.expansions import Expansions
from goexplore.search.heuristics.last_room import LastRoom
from goexplore.search.heuristics.rare_atoms import RareAtoms
from goexplore.search.heuristics.routes import RouteReuse
from goexplore.search.heuristics.sweeps import Sweeps
from goexplore.search.heuristics.tours import Tours
from goexplore.search.heuristics.tuners import CellTuner, HiddenPlayerTuner, ResolutionTuner, RoomByteTuner, tune_cells
from goexplore.search.heuristics.twins import Twins
from goexplore.search.merge import PATIENCE, Merge
from goexplore.search.rollouts import RolloutReport, RolloutRequest, Stream, follows_atoms, generator
from goexplore.search.selectors import SELECTORS, make_selector
from goexplore.search.snapshots import RolloutStart, SnapshotBudget
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import Task, Workers


class ArchiveSearch:
    explores_every = 16  # While there are cells to expand, one turn in so many is left to the explorer.

    def __init__(
        self,
        archive: Archive,
        env_spec: EnvSpec,
        settings: ExploreSettings,
        pool: Workers,
        branches: int = 0,
        budget: SnapshotBudget | None = None,
        learner: ExplorerLearner | None = None,
    ) -> None:
        """`branches` is the number of actions, if each is to be tried from each cell."""
        self.archive = archive
        self.env_spec = env_spec
        self.settings = settings
        self.pool = pool
        self.branches = branches
        self._budget = budget
        self._learner = learner
        self._weighs_replays = env_spec.returns_by_replay and settings.uses("replay_cost")
        self._actor_params = learner and learner.actor_params()
        self._experience: list[Any] = []  # for the learner, from the batch in hand
        # Without workers, a restore would also put back the global generators that a user's selector draws from.
        self._apart = nullcontext if settings.selector in SELECTORS else globals_preserved
        self._tasks = deque(map(self._submit, archive.planned))
        # The steps of the rollouts that this object has merged, and the time that playing them took.
        self.steps = 0
        self.seconds = 0.0
        self._index()

    @cached_property
    def simulator(self) -> Simulator:
        """One in this process."""
        return simulator_for(self.settings.cells, self.env_spec)

    def _index(self) -> None:
        """A heuristic's proposals go ahead of those of the ones below it."""
        archive = self.archive
        uses = self.settings.uses
        has_screens = archive.counters.resolution is not None
        wanted = {
            Twins: uses("twins"),
            Expansions: self.branches,
            RareAtoms: follows_atoms(self.env_spec, self.settings),
            LastRoom: uses("last_room"),
            Tours if uses("tours") else RouteReuse: uses("routes") and not self._learner,
            Sweeps: has_screens and uses("sweeps"),
            ResolutionTuner: has_screens and self.settings.retune,
            RoomByteTuner: has_screens and uses("room_byte"),
            HiddenPlayerTuner: archive.counters.player_axes,
            DetailTuner: self.settings.retune and self.settings.cells in OBSERVING and self.settings.method != "paper",
        }
        self.heuristics: list[Heuristic] = [kind(self) for kind, is_wanted in wanted.items() if is_wanted]
        self.selector = make_selector(archive, self.env_spec, self.settings)

    def advance(
        self,
        on_merge: Callable[[], None] = lambda: None,
        most_frames: float = math.inf,
        seconds_left: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """Keep `lag` batches running beyond the oldest, then merge that one, as far as the frames and the time go.

        The next call finishes a batch that was cut short before it plans any more, so a cut changes no archive.
        """
        archive = self.archive
        counters = self.archive.counters
        if not counters.batch_left:
            self._begin_batch()
        while counters.batch_left:
            rollout = archive.planned[0]
            try:
                with watchdog.giving_up_after(seconds_left()), self._apart(), after_actions(rollout.start.actions):
                    report = self.pool.result(self._tasks[0])
            except watchdog.TimeIsUp:
                return
            self._tasks.popleft()
            self._merge(rollout, report)
            counters.batch_left -= 1
            on_merge()
            if counters.batch_left and counters.frames >= most_frames:
                return
        self._end_batch()

    def plays_past_deaths(self, region: Region) -> bool:
        """Only a lost life may lead out of a region that has long yielded nothing."""
        return not self.settings.uses("stopping") or (self.settings.method != "paper" and region.idle >= PATIENCE)

    def _begin_batch(self) -> None:
        archive = self.archive
        settings = self.settings
        due = [each for each in self.heuristics if isinstance(each, CellTuner) and each.is_due()]
        if due and not archive.planned:
            tune_cells(due, archive, self.pool)
            self._index()
        if not (due and archive.planned):
            self._plan(settings.batch_size * (settings.lag + 1) - len(archive.planned))
        archive.counters.batch_left = min(len(archive.planned), settings.batch_size)
        archive.counters.batch_start = archive.planned[0].number

    def _plan(self, count: int) -> None:
        planning = Planning(generator(self.settings.seed, Stream.SELECTING, self.archive.counters.rollouts))
        proposals: Proposals = ((self.selector.choose(planning.rng), RolloutPlan()) for _ in range(count))
        for heuristic in reversed(self.heuristics):
            proposals = heuristic.propose(planning, proposals)
        for cell, plan in islice(proposals, count):
            branches = self.branches if "expands" in plan else 1
            if self._weighs_replays:  # Then at most half of a rollout's frames are spent on getting to its start.
                plan["steps"] = max(self.settings.rollout_steps, cell.state.length)
            rollout = self.archive.plan(cell, self.plays_past_deaths(cell.region), branches, **plan)
            self._tasks.append(self._submit(rollout))
            self._update([cell])
            planning.turn += 1

    def _submit(self, rollout: Rollout) -> Task:
        return self.pool.submit("run", self._request(rollout, self.archive.cells[rollout.key].features))

    def _request(self, rollout: Rollout, features: str | None) -> RolloutRequest:
        counters = self.archive.counters
        return RolloutRequest(
            rollout.number,
            RolloutStart.of(rollout.start),
            features,
            rollout.plan,
            rollout.past_deaths,
            bool(counters.goals),
            CellParams.of(counters),
            self._actor_params,
        )

    def _merge(self, rollout: Rollout, report: RolloutReport) -> None:
        archive = self.archive
        start = rollout.start
        archive.counters.frames += report.frames
        archive.counters.overhead_frames += report.overhead_frames
        archive.counters.replayed_frames += start.length * len(report.results) * self.env_spec.returns_by_replay
        start.snapshot = report.rebuilt_start or start.snapshot
        found: set[Cell] = set()
        for number, result in enumerate(report.results, start=rollout.number):
            found |= Merge(archive, self.settings, self.heuristics, rollout._replace(number=number), result).run()
            self._experience.append(result.experience)
            self.steps += len(result.actions)
            self.seconds += result.seconds
        archive.finish_rollout()
        touched = sorted(found, key=lambda cell: cell.id)
        self._update(touched)
        if self._budget:
            for cell in touched:
                self._budget.note(cell, is_used=cell.state is start)

    def _end_batch(self) -> None:
        archive = self.archive
        if self.settings.method == "paper":
            # The cells that the batch added or improved are unseen, however many of its rollouts passed them.
            renewed = [cell for cell in archive.cells.values() if cell.state.segment.id >= archive.counters.batch_start]
            for cell in renewed:
                cell.seen = 0
            archive.changes.counted_cells.update(renewed)
            self._update(renewed)
        if self._learner:
            self._learner.learn(self._experience, archive.counters.frames)
            self._actor_params = self._learner.actor_params()
        self._experience = []

    def _update(self, cells: list[Cell]) -> None:
        self.selector.update(cells)
        for heuristic in self.heuristics:
            heuristic.update(cells)
