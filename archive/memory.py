"""A Phase 1 archive as the writer holds it in memory, with a note of what the next commit must store."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack

from archive.trajectories import Action, Actions, SegmentTree, State
from archive.upgrade.search import search_counters

KEY_BYTES = 12  # of a cell's key, before any suffix

Transition = tuple[str, str]  # It leads from a place to the next.
Route = list[tuple[str, list[int]]]  # Each place has the actions that lead to the next.
_State = TypeVar("_State")


@dataclass(slots=True, eq=False)
class Region:
    """The cells of one area (a room, or a look of the screen) at one stage of progress."""

    id: int
    area: str
    progress: float
    chosen: int = 0
    idle: int = 0  # The times that it has been chosen since it last gained a cell.
    exits: int = 0  # So many regions were first reached from it.
    # Downscaled cells: the novelty atoms that its cells have shown, and those that its safe cells have.
    atoms: int = 0
    safe_atoms: int = 0
    # Cells with a position: the least and the greatest x of those that were safe.
    left: float | None = None
    right: float | None = None
    is_deadly: bool = False  # A rollout from it has lost a life or the game.
    is_refined: bool = False  # It has been stuck, and so tells states apart more finely.
    attempts: dict[str, int] = field(default_factory=dict)  # By exit of its room, or -1 once that has been taken.
    key_rooms: str = ""  # This feature of its cells tells two inventories of one size apart.
    awaited: int = 0  # The planned rollouts that follow a route from it. This is not stored, as they are.

    @property
    def name(self) -> tuple[str, float, str]:
        return self.area, self.progress, self.key_rooms


@dataclass(slots=True, eq=False)
class Cell:
    id: int
    key: bytes
    features: str | None  # a JSON object
    region: Region
    state: State
    found_at: int  # the run's frame count
    safe: bool = True  # Some rollout has lived on from its state.
    failures: int = 0  # So many rollouts have died at once, while it is not known to be safe.
    chosen: int = 0
    seen: int = 0
    atom: int | None = None  # Downscaled cells: a novelty atom that it was the first in its region to show.
    lives: int = 0  # They are left in its state. It is 0 if that is unknown, or the game has none.
    is_expanded: bool = False  # Each action has been tried from its state.
    # Where a policy returns: how many of the `chosen` times it has arrived, and the share of the recent ones.
    reached: int = 0
    rate: float = 0


class RolloutPlan(TypedDict, total=False):
    """How a rollout differs from a plain one. It is stored as JSON."""

    actions: Actions  # to play in place of exploring
    opening: list[Action]  # to play first
    steps: int  # to explore for
    route: Route  # to follow first
    patience: int  # The route is given up after so many steps that get no further.
    hurries: bool  # Time is short along that route.
    tours: bool  # That route is a leg of the tour.
    expands: bool  # It is a rollout of one step for each action.
    refines: bool  # Its region is stuck.


class Rollout(NamedTuple):
    """A planned return. It keeps its own start, as the cell may improve before the rollout is merged."""

    number: int
    key: bytes
    region: Region
    start: State
    past_deaths: bool
    plan: RolloutPlan = RolloutPlan()


@dataclass
class Counters:
    """All that a run stores outside its tables of cells, regions and trajectories."""

    frames: int = 0
    overhead_frames: int = 0
    replayed_frames: int = 0  # Where returning is by replay, so many of the `frames` only led back to a cell.
    changed_at: int = 0  # the `frames` when it last gained a cell that is no twin, or a better record
    rollouts: int = 0
    redone_rollouts: int = 0
    last_cell_id: int = 0
    # The batch that a limit may have cut short: its rollouts that are still to be merged, and the number of its first.
    batch_left: int = 0
    batch_start: int = 0
    feature_columns: list[str] = field(default_factory=list)
    text_features: list[str] = field(default_factory=list)  # The others have only ever been numbers.
    goals: list[str] = field(default_factory=list)  # They are on features. The record "goal" is the best way to any.
    # By name, for each record that has been played again from reset: its score, its length, and whether it gave that.
    replays: dict[str, tuple[float, int, bool]] = field(default_factory=dict)
    heuristics: dict[str, dict[str, Any]] = field(default_factory=dict)  # By name: the state of each.

    # Outside Atari: the way back to a state, whose snapshots are never stored, and what an observation consists of.
    restoring: str | None = None
    remakes: bool = False  # Every reset needs a new instance of the environment.
    parts: list[dict[str, Any]] = field(default_factory=list)
    detail: int = 0  # how much finer than the settings say its observation cells have become, in doublings

    # What the run has settled about its downscaled or RAM cells.
    resolution: list[int] | None = None  # width, height and grey levels
    room_byte: int | None = None
    player_axes: list[list[int]] = field(default_factory=list)  # These are found only if no screen shows the player.
    ram_map: dict[str, Any] | None = None
    samples: int = 0  # The screens that have been sampled since the last re-tuning.

    # Where a policy returns: the last id of a segment, and the best cell that it reliably reaches.
    legs: int = 0
    best_cell: int = 1

    @classmethod
    def of_stored(cls, stored: dict[str, Any]) -> Counters:
        return cls(**{"changed_at": stored["frames"]} | search_counters(stored))  # Release 2 noted no last gain.


@dataclass
class Changes:
    cells: set[Cell] = field(default_factory=set)
    counted_cells: set[Cell] = field(default_factory=set)  # Only their counts have changed.
    dropped_cells: list[int] = field(default_factory=list)
    regions: set[Region] = field(default_factory=set)
    samples: dict[int, bytes] = field(default_factory=dict)
    looks: dict[str, int] = field(default_factory=dict)
    transitions: dict[Transition, bytes] = field(default_factory=dict)


class Archive:
    def __init__(self, counters: Counters | None = None) -> None:
        self.counters = counters or Counters()
        self.cells: dict[bytes, Cell] = {}  # in the order of their ids
        self.regions: dict[tuple[str, float, str], Region] = {}
        # "score" is the best trajectory, "finished" the best whole episode, and "goal" the best way to a goal.
        self.records: dict[str, State] = {}
        self.planned: deque[Rollout] = deque()
        self.transitions: dict[Transition, bytes] = {}  # The fewest actions that led from one place to the next.
        self.looks: dict[str, int] = {}  # Downscaled cells: the atoms of each area's first screen.
        self.samples: dict[int, bytes] = {}  # A ring of recent compressed screens, by slot.
        self.tree = SegmentTree()
        self.changes = Changes()

        # These follow from the above, and are not stored.
        self.cells_in: dict[Region, set[Cell]] = {}
        self.regions_of = defaultdict[str, list[Region]](list)  # by area
        self.places: set[str] = set()  # Transitions lead to them.

    @property
    def root(self) -> Cell:
        return next(iter(self.cells.values()))

    def state_of(self, heuristic: str, kind: Callable[..., _State]) -> _State:
        """A heuristic's dataclass, as it was stored. Whatever is later assigned to its fields is stored too."""
        state = kind(**self.counters.heuristics.get(heuristic, {}))
        self.counters.heuristics[heuristic] = vars(state)
        return state

    def region(self, area: str, progress: float, key_rooms: str = "") -> Region:
        """The region of that name, which is made if it is new."""
        region = self.regions.get((area, progress, key_rooms))
        if region is None:
            region = Region(len(self.regions) + 1, area, progress, key_rooms=key_rooms)
            self.index_region(region)
            self.changes.regions.add(region)
        return region

    def index_region(self, region: Region) -> None:
        self.regions[region.name] = region
        self.regions_of[region.area].append(region)
        self.cells_in[region] = set()

    def index_cell(self, cell: Cell) -> None:
        self.cells[cell.key] = cell
        self.cells_in[cell.region].add(cell)

    def add_area(self, look: int, prefix: str = "") -> str:
        area = f"{prefix}screen={len(self.looks) + 1}"
        self.looks[area] = self.changes.looks[area] = look
        return area

    def add_cell(self, key: bytes, features: str | None, region: Region, state: State) -> Cell:
        self.counters.last_cell_id += 1
        cell = Cell(self.counters.last_cell_id, key, features, region, state, self.counters.frames)
        self.index_cell(cell)
        self.tree.hold(state.segment)
        self.changes.cells.add(cell)
        if not self.first_of(cell):
            self.counters.changed_at = self.counters.frames
        return cell

    def first_of(self, cell: Cell) -> Cell | None:
        """If this is a twin, which is another state of some cell, kept under a longer key: that cell."""
        is_longer = len(cell.key) > KEY_BYTES and self.counters.resolution is None
        return self.cells.get(cell.key[:KEY_BYTES]) if is_longer else None

    def replace_state(self, cell: Cell, state: State, region: Region | None = None) -> None:
        self.tree.hold(state.segment)
        self.tree.release(cell.state.segment)
        cell.state = state
        cell.is_expanded = False
        if region:
            self.cells_in[cell.region].remove(cell)
            cell.region = region
            self.index_cell(cell)
        self.changes.cells.add(cell)

    def rekey(self, keys: list[bytes]) -> None:
        """Give each cell its new key. Of cells that now share one, the best stays: safe first, then by merit."""
        rivals = defaultdict[bytes, list[Cell]](list)
        for cell, key in zip(self.cells.values(), keys, strict=True):
            cell.key = key
            rivals[key].append(cell)
        winners = {max(cells, key=lambda cell: (cell.safe, cell.state.merit)) for cells in rivals.values()}
        for cell in set(self.cells.values()) - winners:
            self.tree.release(cell.state.segment)
            self.cells_in[cell.region].remove(cell)
            self.changes.dropped_cells.append(cell.id)
        self.cells = {cell.key: cell for cell in self.cells.values() if cell in winners}
        self.changes.cells = winners
        self.changes.counted_cells.clear()

    def offer_record(self, name: str, state: State) -> bool:
        """Whether the state beat the record, and took its place."""
        holder = self.records.get(name)
        if holder is not None and state.merit <= holder.merit:
            return False
        self.tree.hold(state.segment)
        self.records[name] = state
        self.counters.changed_at = self.counters.frames
        if holder is not None:
            self.tree.release(holder.segment)
        return True

    def drop_record(self, name: str) -> None:
        if name in self.records:
            self.tree.release(self.records.pop(name).segment)

    def plan(self, cell: Cell, past_deaths: bool, branches: int = 1, **plan: Unpack[RolloutPlan]) -> Rollout:
        """Count the cell as chosen and queue a rollout from it. Each of its branches takes a number."""
        rollout = Rollout(self.counters.rollouts + 1, cell.key, cell.region, cell.state, past_deaths, plan)
        self.counters.rollouts += branches
        self.enqueue(rollout)
        self.tree.hold(cell.state.segment)
        cell.chosen += 1
        cell.region.chosen += 1
        cell.region.idle += 1
        self.changes.counted_cells.add(cell)
        self.changes.regions.add(cell.region)
        return rollout

    def enqueue(self, rollout: Rollout) -> None:
        self.planned.append(rollout)
        rollout.region.awaited += "route" in rollout.plan

    def finish_rollout(self) -> None:
        """Take the oldest rollout off the queue, once it is merged."""
        rollout = self.planned.popleft()
        rollout.region.awaited -= "route" in rollout.plan
        self.tree.release(rollout.start.segment)

    def add_sample(self, screen: bytes, capacity: int) -> None:
        slot = min(len(self.samples), self.counters.samples % capacity)
        self.samples[slot] = self.changes.samples[slot] = screen
        self.counters.samples += 1

    def clear_samples(self) -> None:
        self.samples.clear()
        self.changes.samples.clear()
        self.counters.samples = 0

    def mark_stored(self) -> None:
        self.changes = Changes()
        self.tree = SegmentTree()


def best_record(scores: dict[str, float], best: str = "auto") -> str:
    """The record that `best` means. Where every step costs points, the empty trajectory must not win."""
    if best != "auto":
        return best
    return "finished" if scores["score"] <= 0 and "finished" in scores else "score"


def has_false_score(replays: Mapping[str, Sequence[Any]]) -> bool:
    """Whether any record, when it was last played from reset, did not give its score."""
    return not all(is_true for *_, is_true in replays.values())


def replay_verdict(counters: Mapping[str, Any], records: Iterable[Mapping[str, Any]]) -> bool | None:
    """Whether these records gave their scores when played from reset. None if not yet known."""
    replays = counters.get("replays", {})
    if has_false_score(replays):
        return False
    are_known = all(replays.get(each["name"]) == [each["score"], each["length"], True] for each in records)
    return True if are_known else None
