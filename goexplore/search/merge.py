"""The rules by which a rollout's findings enter the archive."""

from bisect import bisect_right
from collections.abc import Iterable

from archive.memory import Archive, Cell, Region, Rollout
from archive.trajectories import Segment, State
from goexplore.cells import ram
from goexplore.cells.base import Description
from goexplore.cells.downscale import BOXES_THAT_MAY_DIFFER, boxes_changed
from goexplore.search import downscaled
from goexplore.search.downscaled import stored_key
from goexplore.search.rollouts import RolloutResult, Visit
from goexplore.settings import ExploreSettings

# A cell that is not known to be safe is given up as doomed after this many rollouts that die at once.
DOOMED_AFTER = 3

# The quickest way to a cell may always meet a moving hazard at a bad moment. So a region that is stuck also keeps
# arrivals at other phases of a cycle of 64 steps. Hazards' own cycles tend to divide that.
_PHASES, _PHASE_STEPS = 8, 8


def merge(archive: Archive, rollout: Rollout, result: RolloutResult, settings: ExploreSettings) -> list[Cell]:
    """Returns the cells that were added, improved or only counted."""
    return _Merge(archive, rollout, result, settings).run()


def clear_counts(touched: Iterable[Cell], first_rollout: int) -> list[Cell]:
    """The paper's end of a batch: cells that it added or improved are unseen, however many of its rollouts passed."""
    renewed = [cell for cell in touched if cell.state.segment.id >= first_rollout]
    for cell in renewed:
        cell.seen = 0
    return renewed


class _Merge:
    def __init__(self, archive: Archive, rollout: Rollout, result: RolloutResult, settings: ExploreSettings) -> None:
        self._archive, self._rollout, self._result, self._settings = archive, rollout, result, settings
        self._origin = archive.cells[rollout.key]
        self._segment = Segment(rollout.number, rollout.start.segment, rollout.start.length, result.actions)
        self._region = rollout.region  # of the latest visit that was looked at
        self._steps_needed = 0
        self._is_sweeping = downscaled.sweep_is_due(archive, settings)

    def run(self) -> list[Cell]:
        archive, result = self._archive, self._result
        self._judge_origin()
        screens = (visit.cell.atoms for visit in result.visits if not visit.gain)
        passed = set(shown_again(archive, self._rollout.region, screens))
        for visit in result.visits:
            passed.update(self._admit(visit))
        if self._settings.method == "paper":  # or a cell that every rollout leaves at once would never lose weight
            passed.add(self._origin)
        for cell in passed:
            cell.seen += 1
        self._offer_records()
        if result.ends is not None:
            ram.weigh(archive.counters.room_evidence, result.ends)

        # Reading never passes a state's length, so actions that no state needs can be cut off.
        self._segment.actions = result.actions[: self._steps_needed]
        touched = sorted(passed | {self._origin}, key=lambda cell: cell.id)
        archive.changes.counted_cells.update(touched)
        return touched

    def _judge_origin(self) -> None:
        origin, start = self._origin, self._rollout.start
        if not origin.safe and origin.state.segment is start.segment and origin.state.length == start.length:
            origin.safe = self._is_safe(0) or not self._result.deaths
            origin.failures = 0 if origin.safe else origin.failures + 1

    def _admit(self, visit: Visit) -> list[Cell]:
        """Returns the cells that the visit counts as having seen."""
        state, safe = self._state_at(visit.step, visit.points, visit.gain, visit.snapshot), self._is_safe(visit.step)
        found = visit.cell._replace(key=stored_key(self._archive, visit.cell.key, state))
        cell = self._archive.cells.get(found.key)
        if cell is None or _improves(cell, state, safe):
            return self._store(cell, found, state, safe, is_news=True)
        if found.atoms or not safe or not 0 < self._settings.stuck_after <= cell.region.idle:
            return [cell]
        at_phase = found._replace(key=found.key + bytes([state.length // _PHASE_STEPS % _PHASES]))
        twin = self._archive.cells.get(at_phase.key)
        if twin is None or _improves(twin, state, safe):
            return [cell, *self._store(twin, at_phase, state, safe, is_news=False)]
        return [cell, twin]

    def _store(self, cell: Cell | None, found: Description, state: State, safe: bool, is_news: bool) -> list[Cell]:
        archive, novel_only = self._archive, self._settings.novel_only
        progress = state.gain + (downscaled.earliness(state.length) if self._is_sweeping else 0)
        if archive.counters.restoring:  # rewards may come in any size here, and each sum would be a region
            progress = float(f"{progress:.2g}")
        region = self._region = find_region(archive, found, progress, self._region)
        if novel_only and found.atoms:
            is_news = bool(found.atoms & ~region.atoms)
        atom = claim_atoms(archive, region, found.atoms, safe)
        if cell is None and novel_only and found.atoms and atom is None:
            return []
        if is_news and (cell is None or cell.region is not region):
            region.idle = 0
            archive.changes.regions.add(region)
        cell = _place(archive, cell, found, state, region)
        cell.safe, cell.failures, cell.seen = safe, 0, 0
        if novel_only and atom is not None:
            archive.set_atom(cell, atom)
        self._steps_needed = state.length - self._segment.start
        if safe and found.x is not None:
            widen(archive, region, found.x)
        return [cell]

    def _offer_records(self) -> None:
        result = self._result
        candidates = {"score": result.peak}
        if result.final_points is not None:
            candidates["finished"] = result.final_points, len(result.actions)
        for name, (points, step) in candidates.items():
            if step and self._archive.offer_record(name, self._state_at(step, points)):
                self._steps_needed = max(self._steps_needed, step)

    def _state_at(self, step: int, points: float, gain: float = 0.0, snapshot: bytes = b"") -> State:
        start = self._rollout.start
        return State(self._segment, start.length + step, start.score + points, start.gain + gain, snapshot)

    def _is_safe(self, step: int) -> bool:
        deaths = self._result.deaths
        next_death = bisect_right(deaths, step)
        horizon = deaths[next_death] - 1 if next_death < len(deaths) else len(self._result.actions)
        return horizon - step >= self._settings.safe_steps


def _improves(cell: Cell, state: State, safe: bool) -> bool:
    """A higher score wins, then safety, then fewer steps. Anything safe replaces a doomed state."""
    if safe and cell.failures >= DOOMED_AFTER:
        return True
    return (state.score, safe, -state.length) > (cell.state.score, cell.safe, -cell.state.length)


def _place(archive: Archive, cell: Cell | None, description: Description, state: State, region: Region) -> Cell:
    if cell is None:
        return archive.add_cell(description.key, description.features, region, state)
    if cell.region is not region:
        archive.set_atom(cell, None)
        cell.region, cell.chosen = region, 0
    archive.replace_state(cell, state)
    return cell


def find_region(archive: Archive, cell: Description, gain: float, came_from: Region | None = None) -> Region:
    """A region that is new counts as an exit of the one that it was reached from."""
    area = _area_of_screen(archive, cell, came_from) if cell.atoms else cell.area
    known_regions = len(archive.regions)
    region = archive.region(area, gain if cell.progress is None else cell.progress)
    if came_from is not None and len(archive.regions) > known_regions:
        came_from.exits += 1
        archive.changes.regions.add(came_from)
    return region


def widen(archive: Archive, region: Region, x: float) -> None:
    ends = [end for end in (x, region.left, region.right) if end is not None]
    region.left, region.right = min(ends), max(ends)
    archive.changes.regions.add(region)


def claim_atoms(archive: Archive, region: Region, atoms: int, safe: bool) -> int | None:
    """Note a screen's atoms, and return the number of one that was new.

    A player's positions and an enemy's then add up, where whole screens would multiply them. A state that
    may be doomed does not keep a safe one out.
    """
    new = atoms & ~(region.safe_atoms if safe else region.atoms)
    if not new:
        return None
    region.atoms |= atoms
    if safe:
        region.safe_atoms |= atoms
    archive.changes.regions.add(region)
    return new.bit_length() - 1


def shown_again(archive: Archive, region: Region, screens: Iterable[int]) -> list[Cell]:
    """The region's cells whose own atom is in one of these screens. Whole screens too seldom recur to count."""
    shown = 0
    for atoms in screens:
        if atoms and _difference(archive, atoms, region.area) <= BOXES_THAT_MAY_DIFFER:
            shown |= atoms
    return [cell for cell in archive.claimants.get(region, ()) if cell.atom is not None and shown >> cell.atom & 1]


def _difference(archive: Archive, atoms: int, area: str) -> int:
    return boxes_changed(atoms, archive.looks[area])


def _area_of_screen(archive: Archive, cell: Description, came_from: Region | None) -> str:
    def is_similar(area: str) -> bool:
        return area.startswith(cell.area) and _difference(archive, cell.atoms, area) <= BOXES_THAT_MAY_DIFFER

    if came_from is not None and is_similar(came_from.area):
        return came_from.area
    similar = [(_difference(archive, cell.atoms, area), area) for area in archive.looks if is_similar(area)]
    return min(similar)[1] if similar else archive.add_area(cell.atoms, prefix=cell.area)
