"""A search in this process, with no job and no database."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from archive.memory import Archive
from archive.trajectories import Action, State
from goexplore.cells import catalogue
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import EnvSpec
from goexplore.search.explorers import ExplorerActor
from goexplore.search.job import add_root, count_branches
from goexplore.search.loop import Search
from goexplore.search.rollouts import RolloutRequest, RolloutResult, RolloutWorker
from goexplore.search.seeding import seed_archive
from goexplore.search.snapshots import SnapshotBudget
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import InProcessPool


class _Watching(RolloutWorker):
    archive: Archive
    has_arrived: Callable[[Simulator], bool]

    def _play(self, request: RolloutRequest, chosen: Iterable[Action], *others: Any) -> RolloutResult:
        result = super()._play(request, self._until_arrival(chosen), *others)
        if self.has_arrived(self.simulator) and self.archive.planned:
            actions = [*self.archive.planned[0].start.actions(), *result.actions]
            self.archive.offer_record("arrival", State.after(actions))
        return result

    def _until_arrival(self, chosen: Iterable[Action]) -> Iterator[Action]:
        for action in chosen:
            yield action
            if self.has_arrived(self.simulator):
                return


class LocalSearch(Search):
    def __init__(
        self,
        archive: Archive,
        env_spec: EnvSpec,
        settings: ExploreSettings,
        actor: ExplorerActor | None = None,
        has_arrived: Callable[[Simulator], bool] | None = None,
    ) -> None:
        parts = archive.counters.parts
        self._worker = worker = _Watching(env_spec, settings, parts, (lambda: actor) if actor else None)
        worker.archive = archive
        worker.has_arrived = has_arrived or (lambda _: False)
        self.simulator = worker.simulator
        if not archive.cells:
            cells = catalogue.make_cells(settings, catalogue.CellParams.of(archive.counters), parts, self.simulator)
            add_root(archive, self.simulator, cells, 0)
        branches = count_branches(archive, settings, self.simulator)
        self.tries_each_action = bool(branches)
        budget = None if env_spec.traits.stores_snapshots else SnapshotBudget(settings.snapshot_memory)
        super().__init__(archive, settings, InProcessPool(lambda: worker), None, budget, branches, 4 if actor else 16)

    def start_from(self, states: Iterable[State]) -> None:
        for _ in seed_archive(self.archive, states, self._worker, self._settings):
            pass
        self._index()
