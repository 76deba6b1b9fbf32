"""The archive of a run that returns by policy. For each step, a trajectory holds the next cell and no action."""

import math

import numpy as np

from archive.memory import Archive, Cell
from archive.trajectories import Segment, State, as_actions
from goexplore.cells.base import Description, read_features
from goexplore.limits import meets
from goexplore.policies.policy import PolicySpec
from goexplore.policies.routes import FINISHED, Waypoint
from goexplore.search.merge import find_region
from goexplore.training.returning.env import Destination, Entry, Trip

_RECENT_RETURNS, _LEAST_RETURNS = 20, 8  # over which a rate is averaged, and before which it is not believed
_RELIABLE_RATE = 0.5
_BEST_SHARE = 0.2  # This share of episodes aim at the best-scoring cells.
_COST_OF_A_STEP = 0.5  # spent in a cell, to its weight


def add_root(archive: Archive, cell: Description) -> None:
    root = State.after(b"")
    archive.add_cell(cell.key, cell.features, find_region(archive, cell, 0.0), root)
    archive.offer_record("score", root)


def is_finished(cell: Cell | Description) -> bool:
    return FINISHED in read_features(cell.features)


class RouteArchive:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._by_id = {cell.id: cell for cell in archive.cells.values()}
        self._root = archive.root
        ends = (cell.state.score for cell in archive.cells.values() if is_finished(cell))
        self._best_end = max(ends, default=-math.inf)
        self.best = self._root

    def merge(self, episode: Trip) -> list[Cell]:
        """Returns the cells that it has found or improved.

        Wherever the episode has a cell's own score, it goes on from that cell's route. So its loops are left out, and
        so is a start or a death that no route has.
        """
        archive = self.archive
        state: State | None = None  # the route that the episode has taken so far
        last: Cell | None = None
        improved = []
        archive.counters.rollouts += 1
        self._count(archive.cells[episode.key], has_arrived=episode.has_succeeded)
        for visit in episode.visits:
            if last:
                last.seen += visit.steps
                archive.changes.counted_cells.add(last)
            last = archive.cells.get(visit.cell.key)
            state = state if visit.follows else None
            if state and (last or self._is_wanted(visit)):
                state = self._extend(state, visit, last.id if last else archive.counters.last_cell_id + 1)
                # The first cell keeps its empty route, or a new episode would have no route to join.
                if not last or (state.merit > last.state.merit and last is not self._root):
                    last = self._store(last, visit.cell, state)
                    improved.append(last)
            if last and last.state.score == visit.score:
                state = last.state
        return improved

    def choose(self, count: int, rng: np.random.Generator) -> list[Destination]:
        """The paper's weights, with each choice counted as its route's steps, or a cell that was luck would keep them.

        They only share out a region's own weight, or the odd corners of the first room would outweigh every new one.
        """
        cells = list(self.archive.cells.values())
        costs = 1 + _COST_OF_A_STEP * np.array([cell.seen + cell.chosen * cell.state.length for cell in cells])
        regions = np.array([cell.region.id for cell in cells])
        weights = 1 / (costs * np.bincount(regions, 1 / costs)[regions] * np.bincount(regions, costs)[regions] ** 2)
        drawn = [cells[at] for at in rng.choice(len(cells), count, p=weights / weights.sum())]
        if contenders := self._contenders():
            for at in np.flatnonzero(rng.random(count) < _BEST_SHARE):
                drawn[at] = contenders[rng.integers(len(contenders))]
        return list(map(self.route_to, drawn))

    def route_to(self, cell: Cell) -> Destination:
        legs = [segment.actions for segment in reversed(cell.state.lineage()) if segment.actions]
        cells = [self._root, *(self._by_id[leg[0]] for leg in legs)]  # type: ignore[index]
        return Destination(list(map(Waypoint.of, cells)), max(map(len, legs), default=0), cell.state.gain)

    def on_best_route(self, spec: PolicySpec) -> PolicySpec:
        assert spec.route
        best = self.route_to(self.best)
        route = spec.route.model_copy(update={"waypoints": best.waypoints, "gain": best.gain})
        return spec.model_copy(update={"route": route})

    def judge(self) -> None:
        """Find the best reliable cell. The run's records are its own, as any other score may be luck."""
        archive = self.archive
        tried = (cell for cell in archive.cells.values() if cell.chosen >= _LEAST_RETURNS)
        reliable = (cell for cell in tried if cell.rate >= _RELIABLE_RATE)
        best = self.best = max(reliable, key=self._rank, default=self._root)
        held = {"score": True, "finished": is_finished(best), "goal": meets(archive.counters.goals, best.features)}
        for name, is_held in held.items():
            archive.drop_record(name)
            if is_held:
                archive.offer_record(name, best.state)

    def _rank(self, cell: Cell) -> tuple[bool, bool, float, int]:
        """Where nothing has paid or finished, the furthest is the best."""
        state = cell.state
        is_goal = meets(self.archive.counters.goals, cell.features)
        if is_goal or state.score > 0 or is_finished(cell):
            return is_goal, True, state.score, -state.length
        return False, False, 0, state.length

    def _contenders(self) -> list[Cell]:
        """The best reliable cell and those above it, but for any that another beats by a route no longer."""
        least = max(self._rank(self.best), (False, True, -math.inf, 0))
        found: list[Cell] = []
        above = [cell for cell in self.archive.cells.values() if self._rank(cell) >= least]
        for cell in sorted(above, key=self._rank)[::-1]:
            if not found or cell.state.length < found[-1].state.length or cell is self.best:
                found.append(cell)
        return found

    def _count(self, cell: Cell, has_arrived: bool) -> None:
        cell.chosen += 1
        cell.reached += has_arrived
        cell.rate += (has_arrived - cell.rate) / min(cell.chosen, _RECENT_RETURNS)
        cell.region.chosen += 1
        self.archive.changes.counted_cells.add(cell)
        self.archive.changes.regions.add(cell.region)

    def _is_wanted(self, visit: Entry) -> bool:
        """Nothing lies beyond an episode's end, so only a better end than any before is worth a cell."""
        return not is_finished(visit.cell) or visit.score > self._best_end

    def _extend(self, state: State, visit: Entry, cell_id: int) -> State:
        self.archive.counters.legs += 1
        leg = Segment(self.archive.counters.legs, state.segment, state.length, as_actions([cell_id] * visit.steps))
        return State(leg, state.length + visit.steps, visit.score, visit.gain)

    def _store(self, cell: Cell | None, seen: Description, state: State) -> Cell:
        archive = self.archive
        region = find_region(archive, seen, state.gain)
        if cell is None:
            cell = archive.add_cell(seen.key, seen.features, region, state)
            self._by_id[cell.id] = cell
        else:
            if state.gain > cell.state.gain:  # its counts were of another, and often easier, way
                cell.chosen = cell.reached = cell.seen = cell.rate = 0
            archive.replace_state(cell, state, region)
        self._best_end = max(self._best_end, state.score if is_finished(cell) else -math.inf)
        return cell
