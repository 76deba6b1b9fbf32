"""The rules by which a rollout's findings enter the archive."""

from bisect import bisect_right
from collections.abc import Sequence

from archive.memory import Archive, Cell, Region, Rollout
from archive.trajectories import Segment, State
from goexplore.cells.base import Description, place_of
from goexplore.limits import meets
from goexplore.search import novelty
from goexplore.search.heuristics import Heuristic
from goexplore.search.rollouts import RolloutResult, RolloutVisit
from goexplore.settings import ExploreSettings

# A cell that is not known to be safe is given up as doomed after this many rollouts that die at once.
DOOMED_AFTER = 3

# A region that has yielded nothing for this many rollouts gets the last resorts, which cost much and seldom help.
PATIENCE = 500


class Merge:
    """The merging of one rollout."""

    def __init__(
        self,
        archive: Archive,
        settings: ExploreSettings,
        heuristics: Sequence[Heuristic],
        rollout: Rollout,
        result: RolloutResult,
    ) -> None:
        self._archive = archive
        self._settings = settings
        self._heuristics = heuristics
        self.rollout = rollout
        self.result = result
        self.origin = archive.cells[rollout.key]
        self.segment = Segment(rollout.number, rollout.start.segment, rollout.start.length, result.actions)
        self._region = rollout.region  # Where the latest visit that was worth keeping lay.
        self._seen: set[Cell] = set()
        self._steps_needed = 0
        self._counts_atoms = bool(archive.looks) and settings.uses("atoms")
        self._prefers_lives = settings.uses("lives")

    def run(self) -> set[Cell]:
        """Returns the cells that were added, improved or only counted."""
        archive = self._archive
        result = self.result
        region = self.rollout.region
        self._judge_origin()
        if self._counts_atoms:
            screens = (visit.cell.atoms for visit in result.visits if not visit.gain)
            self._seen = novelty.shown_again(archive, region, screens)
        for visit in result.visits:
            self._admit(visit)
        for heuristic in self._heuristics:
            heuristic.observe(self)
        if self._settings.method == "paper":  # Otherwise a cell that rollouts leave at once would keep its weight.
            self._seen.add(self.origin)
        for cell in self._seen:
            cell.seen += 1
        self._offer_records()
        if result.has_lost:
            region.is_deadly = True
            archive.changes.regions.add(region)
        # Reading never passes a state's length, so actions that no state needs can be cut off.
        self.segment.actions = result.actions[: self._steps_needed]
        touched = self._seen | {self.origin}
        archive.changes.counted_cells |= touched
        return touched

    def keep_twin(self, visit: RolloutVisit) -> bytes:
        """Keep a state whatever its merit, under a key of its own, which is returned."""
        key = visit.cell.key + self.rollout.number.to_bytes(8)
        state = self.state_of(visit)
        # Its region has not just been entered.
        self._region = find_region(self._archive, visit.cell, rounded(self._archive, state.gain))
        self._store(key, visit, state, safe=True)
        return key

    def state_of(self, visit: RolloutVisit) -> State:
        start = self.rollout.start
        return State(
            self.segment, start.length + visit.step, start.score + visit.points, start.gain + visit.gain, visit.snapshot
        )

    def _judge_origin(self) -> None:
        origin = self.origin
        start = self.rollout.start
        if not origin.safe and origin.state.segment is start.segment and origin.state.length == start.length:
            origin.safe = self._is_safe(0) or not self.result.deaths
            origin.failures = 0 if origin.safe else origin.failures + 1

    def _is_safe(self, step: int) -> bool:
        if "expands" in self.rollout.plan:  # Otherwise any longer way would displace the shortest.
            return True
        deaths = self.result.deaths
        next_death = bisect_right(deaths, step)
        horizon = deaths[next_death] - 1 if next_death < len(deaths) else len(self.result.actions)
        return horizon - step >= self._settings.safe_steps

    def _admit(self, visit: RolloutVisit) -> None:
        state = self.state_of(visit)
        key = stored_key(self._archive, visit.cell.key, state)
        if cell := self._offer(key, visit, state):
            for heuristic in self._heuristics:
                for suffix in heuristic.twin_suffixes(cell, visit, state):
                    key += suffix
                    if not self._offer(key, visit, state):
                        return

    def _offer(self, key: bytes, visit: RolloutVisit, state: State) -> Cell | None:
        """Returns the cell of that key, if it already has a state that is as good."""
        cell = self._archive.cells.get(key)
        safe = self._is_safe(visit.step)
        if cell and not self._improves(cell, visit, state, safe):
            self._seen.add(cell)
            return cell
        self._store(key, visit, state, safe)
        return None

    def _improves(self, cell: Cell, visit: RolloutVisit, state: State, safe: bool) -> bool:
        """More lives win, then a higher score, then safety, then fewer steps. Anything safe replaces a doomed state."""
        if safe and cell.failures >= DOOMED_AFTER:
            return True
        if self._prefers_lives and visit.lives != cell.lives and visit.lives and cell.lives:
            return visit.lives > cell.lives
        return (state.score, safe, -state.length) > (cell.state.score, cell.safe, -cell.state.length)

    def _store(self, key: bytes, visit: RolloutVisit, state: State, safe: bool) -> None:
        archive = self._archive
        found = visit.cell
        cell = archive.cells.get(key)
        region = self._enter(cell, visit, state)
        # A twin is no news, and nor is a place that is known from another region.
        is_news = key == stored_key(archive, found.key, state) and place_of(found.features) not in archive.places
        atom = None
        if self._counts_atoms:
            is_news = bool(found.atoms & ~region.atoms)
            atom = novelty.claim_atoms(archive, region, found.atoms, safe)
            if cell is None and atom is None:
                return
        if is_news and (cell is None or cell.region is not region):
            region.idle = 0
            archive.changes.regions.add(region)
        if cell is None:
            cell = archive.add_cell(key, found.features, region, state)
        else:
            if cell.region is not region:
                cell.chosen = 0
                cell.atom = None
            archive.replace_state(cell, state, region)
        cell.safe = safe
        cell.lives = visit.lives
        cell.failures = cell.seen = 0
        if atom is not None:
            cell.atom = atom
        if safe and found.x is not None:
            widen(archive, region, found.x)
        self._seen.add(cell)
        self._steps_needed = max(self._steps_needed, visit.step)

    def _enter(self, cell: Cell | None, visit: RolloutVisit, state: State) -> Region:
        came_from = self._region
        gain = state.gain + sum(heuristic.extra_progress(state) for heuristic in self._heuristics)
        self._region = find_region(self._archive, visit.cell, rounded(self._archive, gain), came_from)
        if self._region is not came_from:
            steps_saved = cell.state.length - state.length if cell else None
            for heuristic in self._heuristics:
                heuristic.observe_entry(came_from, self._region, visit, steps_saved)
        return self._region

    def _offer_records(self) -> None:
        result = self.result
        start = self.rollout.start
        offers = [("score", result.peak)]
        if result.is_over:
            offers.append(("finished", result.end))
        if result.has_arrived:
            offers.append(("arrival", result.end))
        if goals := self._archive.counters.goals:
            offers += [("goal", each) for each in (*result.visits, result.end) if meets(goals, each.cell.features)]
        for name, visit in offers:
            state = State(self.segment, start.length + visit.step, start.score + visit.points, start.gain)
            if visit.step and self._archive.offer_record(name, state):
                self._steps_needed = max(self._steps_needed, visit.step)


def stored_key(archive: Archive, key: bytes, state: State) -> bytes:
    """A hidden player's cell is only a place. The points won go with it, or a doomed win would displace the rest."""
    return key + f"{state.gain:.0f}".encode() if archive.counters.player_axes and state.gain else key


def rounded(archive: Archive, gain: float) -> float:
    """As a region's progress. Outside Atari rewards may come in any size, and each sum would be a region."""
    return float(f"{gain:.2g}") if archive.counters.restoring else gain


def find_region(archive: Archive, cell: Description, gain: float, came_from: Region | None = None) -> Region:
    """A region that is new counts as an exit of the one that it was reached from."""
    area = novelty.area_of_screen(archive, cell, came_from) if cell.atoms else cell.area
    known_regions = len(archive.regions)
    region = archive.region(area, gain if cell.progress is None else cell.progress, cell.key_rooms)
    if came_from and len(archive.regions) > known_regions:
        came_from.exits += 1
        archive.changes.regions.add(came_from)
    return region


def widen(archive: Archive, region: Region, x: float) -> None:
    ends = [end for end in (x, region.left, region.right) if end is not None]
    region.left, region.right = min(ends), max(ends)
    archive.changes.regions.add(region)
