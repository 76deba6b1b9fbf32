"""The beginnings of an archive, and a search in this process, with no job and no database."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from archive.memory import Archive, Rollout, RolloutPlan
from archive.trajectories import Action, Actions, Segment, State, stops_along
from goexplore.cells.base import Cells, cell_at
from goexplore.cells.catalogue import CellParams
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import MAX_EPISODE_STEPS, EnvSpec
from goexplore.errors import GoExploreError, after_actions
from goexplore.search.explorers import ExplorerActor
from goexplore.search.heuristics.expansions import count_branches
from goexplore.search.loop import ArchiveSearch
from goexplore.search.merge import Merge, find_region
from goexplore.search.rollouts import RolloutWorker
from goexplore.search.snapshots import SnapshotBudget
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import InProcessPool

_GUIDED_EVERY = 4  # While there are cells to expand, an actor still gets one turn in so many.


def add_root(archive: Archive, simulator: Simulator, cells: Cells, least_steps: int = 0) -> None:
    """The first cell is the first state of a player who waits that is a place to return to."""
    simulator.reset()
    wait = simulator.controls.from_agent(simulator.controls.noop)
    rng = np.random.default_rng(0)
    actions: list[Action] = []
    score = 0.0
    for length in range(MAX_EPISODE_STEPS):
        if length >= least_steps and (cell := cell_at(simulator, cells)):
            root = State.after(actions, score)
            region = find_region(archive, cell, 0.0)
            archive.add_cell(cell.key, cell.features, region, replace(root, snapshot=simulator.snapshot()))
            archive.offer_record("score", root)
            return
        actions.append(simulator.allowed(wait, rng))
        reward, is_over = simulator.step(actions[-1])
        score += reward
        if is_over:
            break
    raise GoExploreError("The cell function names no cell for a player who waits at the start of the game.")


class LocalSearch(ArchiveSearch):
    def __init__(
        self,
        archive: Archive,
        env_spec: EnvSpec,
        settings: ExploreSettings,
        actor: ExplorerActor | None = None,
        has_arrived: Callable[[Simulator], bool] | None = None,
    ) -> None:
        """An empty archive gets its first cell. An `actor` takes the explorer's place.

        A rollout ends where `has_arrived` holds, and the best way there is the archive's record "arrival".
        """
        make_actor = (lambda: actor) if actor else None
        worker = RolloutWorker(env_spec, settings, archive.counters.parts, make_actor, has_arrived)
        self._worker = worker
        self.simulator = worker.simulator  # Its `frames` count every step, also those that rebuild a snapshot.
        if not archive.cells:
            add_root(archive, self.simulator, worker.cells(CellParams.of(archive.counters)))
        branches = count_branches(archive, settings, self.simulator)
        self.tries_each_action = bool(branches)
        if actor:
            self.explores_every = _GUIDED_EVERY
        pool = InProcessPool(lambda: worker)
        super().__init__(archive, env_spec, settings, pool, branches, SnapshotBudget.of(env_spec, settings))

    def start_from(self, states: Iterable[State], count: Callable[[int, int], None] = lambda *_: None) -> None:
        """Add the cells on the ways to these states, which may be of a run with other cells and settings.

        Shared steps are played once. `count` is told how many have been played, and how many there are.
        """
        root = self.archive.root
        stops = stops_along(states)
        total = sum(along[-1][0] - segment.start for segment, along in stops.items())
        played = 0
        waiting = [(each, State(root.state.segment, 0, 0), root.features) for each in stops if each.parent is None]
        while waiting:
            segment, at, features = waiting.pop()
            for length, target in stops[segment]:
                if length > at.length and (isinstance(target, Segment) or length == stops[segment][-1][0]):
                    actions = segment.actions[at.length - segment.start : length - segment.start]
                    merge = self._replay(at, features, actions)
                    played += len(actions)
                    count(played, total)
                    if merge.result.is_over:
                        break
                    at = merge.state_of(merge.result.end)
                    features = merge.result.visits[-1].cell.features if merge.result.visits else features
                if isinstance(target, Segment):
                    waiting.append((target, at, features))
        self._index()

    def _replay(self, start: State, features: str | None, actions: Actions) -> Merge:
        """Merge a rollout of given actions, which no cell was chosen for."""
        archive = self.archive
        root = self.archive.root
        archive.counters.rollouts += 1
        rollout = Rollout(archive.counters.rollouts, root.key, root.region, start, True, RolloutPlan(actions=actions))
        with after_actions(start.actions):
            report = self._worker.run(self._request(rollout, features))
        archive.counters.overhead_frames += report.frames + report.overhead_frames
        [result] = report.results
        # Before the first cell, a game's snapshots may not be exact.
        result.visits = [visit for visit in result.visits if start.length + visit.step >= root.state.length]
        merge = Merge(archive, self.settings, self.heuristics, rollout, result)
        merge.run()
        merge.segment.actions = result.actions  # The next rollout goes on from their end.
        return merge
