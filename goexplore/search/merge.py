"""The rules by which a rollout's findings enter the archive."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from archive.memory import Archive, Cell, Region, Rollout
from archive.trajectories import Segment, State
from goexplore.cells import ram
from goexplore.cells.base import Description, place_of
from goexplore.cells.downscale import BOXES_THAT_MAY_DIFFER, boxes_changed
from goexplore.limits import meets
from goexplore.search import downscaled, last_room, routes, tours
from goexplore.search.downscaled import stored_key
from goexplore.search.guides import CYCLE
from goexplore.search.rollouts import RolloutResult, Visit
from goexplore.settings import ExploreSettings

# A cell that is not known to be safe is given up as doomed after this many rollouts that die at once.
DOOMED_AFTER = 3

# A region that has yielded nothing for this many rollouts gets the last resorts, which cost much and seldom help.
PATIENCE = 500

# The quickest way to a cell may always meet a moving hazard at a bad moment. So a region that is stuck also keeps
# arrivals at other phases of the hazards' cycle.
_PHASE_STEPS = 8
_SELDOM_SEEN = 0.2  # of its region's rollouts
_WORTH_CARRYING = 64  # steps saved


def merge(archive: Archive, rollout: Rollout, result: RolloutResult, settings: ExploreSettings) -> list[Cell]:
    """Returns the cells that were added, improved or only counted."""
    touched = _Merge(archive, rollout, result, settings).run()
    if settings.reuse_routes:
        routes.learn(archive, archive.cells[rollout.key], rollout.start, result)
    return touched


def adopt(archive: Archive, start: State, result: RolloutResult, settings: ExploreSettings) -> State:
    """Merge a rollout of given actions, which no cell was chosen for. Returns its last state."""
    archive.counters.rollouts += 1
    root = next(iter(archive.cells.values()))
    merging = _Merge(archive, Rollout(archive.counters.rollouts, root.key, root.region, start, True), result, settings)
    merging.run()
    if settings.reuse_routes:
        routes.learn(archive, None, start, result)
    merging.segment.actions, last = result.actions, result.last
    return merging.state_at(*last[:3], last.snapshot) if last else merging.state_at(len(result.actions), math.nan)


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
        self.segment = Segment(rollout.number, rollout.start.segment, rollout.start.length, result.actions)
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
        if "tours" in self._rollout.plan:
            passed.update(self._keep_stop(tours.next_stop(self._rollout, result)))
        if self._settings.method == "paper":  # or a cell that every rollout leaves at once would never lose weight
            passed.add(self._origin)
        for cell in passed:
            cell.seen += 1
        self._offer_records()
        if result.has_lost and not self._rollout.region.is_deadly:
            self._rollout.region.is_deadly = True
            archive.changes.regions.add(self._rollout.region)
        if result.ends is not None:
            ram.weigh(archive.counters.room_evidence, result.ends)

        # Reading never passes a state's length, so actions that no state needs can be cut off.
        self.segment.actions = result.actions[: self._steps_needed]
        touched = sorted(passed | {self._origin}, key=lambda cell: cell.id)
        archive.changes.counted_cells.update(touched)
        return touched

    def _keep_stop(self, stop: Visit | None) -> list[Cell]:
        """As a twin, since its cell's own state may have won other prizes."""
        kept = []
        if stop:
            stop = stop._replace(cell=stop.cell._replace(key=stop.cell.key + self._rollout.number.to_bytes(8)))
            state = self.state_at(stop.step, stop.points, stop.gain, stop.snapshot)
            gain = routes.rounded(self._archive, state.gain)
            self._region = find_region(self._archive, stop.cell, gain)  # it has not just been entered
            kept = self._store(None, stop, state, safe=True, is_news=False)
        tours.note_leg(self._archive, self._rollout, self._result, stop)
        return kept

    def _judge_origin(self) -> None:
        origin, start = self._origin, self._rollout.start
        if not origin.safe and origin.state.segment is start.segment and origin.state.length == start.length:
            origin.safe = self._is_safe(0) or not self._result.deaths
            origin.failures = 0 if origin.safe else origin.failures + 1

    def _admit(self, visit: Visit) -> list[Cell]:
        """Returns the cells that the visit counts as having seen."""
        state, safe = self.state_at(visit.step, visit.points, visit.gain, visit.snapshot), self._is_safe(visit.step)
        key, seen = stored_key(self._archive, visit.cell.key, state), list[Cell]()
        for suffix in self._suffixes(visit, state, seen):
            key += suffix
            cell = self._archive.cells.get(key)
            if cell is None or self._improves(cell, visit, state, safe):
                keyed = visit._replace(cell=visit.cell._replace(key=key))
                return seen + self._store(cell, keyed, state, safe, is_news=not suffix)
            seen.append(cell)
        return seen

    def _suffixes(self, visit: Visit, state: State, seen: list[Cell]) -> Iterator[bytes]:
        """An arrival that is no better than its cell's may yet be kept, under a longer key."""
        yield b""
        region = seen[0].region
        if visit.detail and region.is_refined:
            yield visit.detail
        is_stuck = 0 < self._settings.stuck_after <= region.idle
        # Where little of a room can be reached, all of that is often seen.
        is_due = seen[0].seen <= _SELDOM_SEEN * region.chosen or region.idle >= PATIENCE
        if is_stuck and is_due and region.is_deadly and not visit.cell.atoms:
            yield bytes([state.length // _PHASE_STEPS % (CYCLE // _PHASE_STEPS)])

    def _improves(self, cell: Cell, visit: Visit, state: State, safe: bool) -> bool:
        """More lives win, then a higher score, then safety, then fewer steps. Anything safe replaces a doomed state."""
        settings, held = self._settings, cell.state
        if safe and cell.failures >= DOOMED_AFTER:
            return True
        if settings.keep_lives and visit.lives != cell.lives and visit.lives and cell.lives:
            return visit.lives > cell.lives
        return (state.score, safe, -state.length) > (held.score, cell.safe, -held.length)

    def _store(self, cell: Cell | None, visit: Visit, state: State, safe: bool, is_news: bool) -> list[Cell]:
        archive, novel_only, found = self._archive, self._settings.novel_only, visit.cell
        progress = state.gain + (downscaled.earliness(state.length) if self._is_sweeping else 0)
        came_from = self._region
        region = find_region(archive, found, routes.rounded(archive, progress), came_from)
        is_sooner = not region.chosen if cell is None else state.length < cell.state.length - _WORTH_CARRYING
        if self._settings.reuse_routes and region is not came_from and is_sooner and place_of(found.features):
            routes.reopen(archive, region, came_from)
        self._region = region
        if novel_only and found.atoms:
            is_news = bool(found.atoms & ~region.atoms)
        atom = claim_atoms(archive, region, found.atoms, safe)
        if cell is None and novel_only and found.atoms and atom is None:
            return []
        is_news = is_news and place_of(found.features) not in archive.places
        if is_news and (cell is None or cell.region is not region):
            region.idle = 0
            archive.changes.regions.add(region)
        cell = _place(archive, cell, found, state, region)
        cell.safe, cell.failures, cell.seen, cell.lives = safe, 0, 0, visit.lives
        if novel_only and atom is not None:
            archive.set_atom(cell, atom)
        self._steps_needed = max(self._steps_needed, state.length - self.segment.start)
        if safe and found.x is not None:
            widen(archive, region, found.x)
        return [cell]

    def _offer_records(self) -> None:
        result = self._result
        offers = [("score", result.peak)]
        if result.final_points is not None:
            offers.append(("finished", (result.final_points, len(result.actions))))
        if goals := self._archive.counters.goals:
            arrivals = filter(None, [*result.visits, result.last])
            offers += [("goal", (each.points, each.step)) for each in arrivals if meets(goals, each.cell.features)]
        for name, (points, step) in offers:
            if step and self._archive.offer_record(name, self.state_at(step, points)):
                self._steps_needed = max(self._steps_needed, step)

    def state_at(self, step: int, points: float, gain: float = 0.0, snapshot: bytes = b"") -> State:
        start = self._rollout.start
        return State(self.segment, start.length + step, start.score + points, start.gain + gain, snapshot)

    def _is_safe(self, step: int) -> bool:
        if self._rollout.plan.get("expands"):  # or any longer way would displace the shortest
            return True
        deaths = self._result.deaths
        next_death = bisect_right(deaths, step)
        horizon = deaths[next_death] - 1 if next_death < len(deaths) else len(self._result.actions)
        return horizon - step >= self._settings.safe_steps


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
    region = archive.region(area, gain if cell.progress is None else cell.progress, cell.key_rooms)
    if came_from is not None and len(archive.regions) > known_regions:
        came_from.exits += 1
        last_room.note_entry(archive, region, came_from)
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
