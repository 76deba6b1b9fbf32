"""A Phase 1 archive as the writer holds it in memory, with a note of what the next commit must store."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict, Unpack

from archive import upgrade_search
from archive.trajectories import Action, Actions, SegmentTree, State

KEY_BYTES = 12  # of a cell's key, before any suffix


@dataclass(slots=True, eq=False)
class Region:
    """The cells of one area (a room, or a look of the screen) at one stage of progress."""

    id: int
    area: str
    progress: float
    chosen: int = 0
    idle: int = 0  # times chosen since it last gained a cell
    exits: int = 0  # regions first reached from it
    # Downscaled cells: the novelty atoms that its cells have shown, and those that its safe cells have.
    atoms: int = 0
    safe_atoms: int = 0
    # Cells with a position: the least and the greatest x of those that were safe.
    left: float | None = None
    right: float | None = None
    is_deadly: bool = False  # a rollout from it has lost a life or the game
    is_refined: bool = False  # it has been stuck, and so tells states apart more finely
    attempts: dict[str, int] = field(default_factory=dict)  # at each known way out of its room. -1: it has been taken.
    key_rooms: str = ""  # its cells' feature of that name, which tells two inventories of one size apart
    awaited: int = 0  # attempts among the planned rollouts. It is not stored, as they are.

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
    safe: bool = True  # some rollout has lived on from this state
    failures: int = 0  # rollouts that died at once, while it is not known to be safe
    chosen: int = 0
    seen: int = 0
    atom: int | None = None  # downscaled cells: the number of one that it was first in its region to show
    lives: int = 0  # left in its state. 0: unknown, or the game has none.
    is_expanded: bool = False  # each action has been tried from its state
    # Where a policy returns: how many of the `chosen` times it has arrived, and the share of the recent ones.
    reached: int = 0
    rate: float = 0


class Plan(TypedDict, total=False):
    """How a rollout differs from a plain one. It is stored as JSON."""

    actions: Actions  # to play in place of exploring
    opening: list[Action]  # actions to play first
    steps: int  # to explore for
    route: list[tuple[str, list[int]]]  # to follow first: places, each with the actions that lead to the next
    progress: float  # at that route's start
    attempt: int  # at that route's exit, from 1
    hurries: bool  # along that route, as time is short
    tours: bool  # that route is a leg of the tour
    expands: bool  # it is a rollout of one step for each action
    refines: bool  # its region is stuck
    is_short: bool  # only its first moves matter
    sees_ends: bool  # a goal may be met in an episode's last state


Proposal = tuple[Cell, Plan]  # the cell is its start


class Rollout(NamedTuple):
    """A planned return. It keeps its own start, as the cell may improve before the rollout is merged."""

    number: int
    key: bytes
    region: Region
    start: State
    past_deaths: bool
    plan: Plan = Plan()


class RoomEvidence(TypedDict):
    """Rollouts that ended in another scene, the others, and how many of each changed each byte of RAM."""

    cuts: int
    others: int
    changed_in_cuts: list[int]
    changed_in_others: list[int]
    changes: list[int]  # the steps of all those rollouts that changed each byte
    values: list[int]  # a bit for each value that a byte has had at the end of one


class Tour(TypedDict):
    stops: list[tuple[str, list[str]]]  # so far: each one's cell, by its key in hex, and the prizes still to be won
    furthest: int  # the most steps at a stop
    failures: int  # legs since then
    setbacks: dict[str, int]  # by transition, as SOURCE>TARGET: the legs of any tour that have failed there
    next_at: int  # the frames before which no other begins


def _no_evidence() -> RoomEvidence:
    return RoomEvidence(
        cuts=0, others=0, changed_in_cuts=[0] * 128, changed_in_others=[0] * 128, changes=[0] * 128, values=[0] * 128
    )


@dataclass
class Counters:
    frames: int = 0
    overhead_frames: int = 0
    rollouts: int = 0
    redone_rollouts: int = 0
    last_cell_id: int = 0
    feature_columns: list[str] = field(default_factory=list)
    text_features: list[str] = field(default_factory=list)  # the others have only ever been numbers
    # Outside Atari: the way back to a state, whose snapshots are never stored, and what an observation consists of.
    restoring: str | None = None
    remakes: bool = False  # every reset needs a new instance of the environment
    parts: list[dict[str, Any]] = field(default_factory=list)
    # By name, for each record that has been played again from reset: its score, its length, and whether it gave that.
    replays: dict[str, tuple[float, int, bool]] = field(default_factory=dict)
    goals: list[str] = field(default_factory=list)  # on features. The record "goal" is the best way to any of them.
    # The most steps that any trajectory has lived, and the rollouts that died just then, having begun well before.
    horizon: int = 0
    deaths_at_horizon: int = 0
    step_limit: int = 0  # the last horizon at which many have died
    tour: Tour = field(default_factory=lambda: Tour(stops=[], furthest=0, failures=0, setbacks={}, next_at=0))
    last_room: list[Any] = field(default_factory=list)  # the name of the region from which the newest level was entered
    last_room_rollouts: int = 0  # from it, since then
    # Downscaled cells: [width, height, levels], and when they were last tuned.
    resolution: list[int] | None = None
    tuned_at_frames: int = 0
    tuned_at_cells: int = 0
    samples: int = 0
    swept: int = 0  # downscaled cells: rollouts of the present sweep through the episode
    room_byte: int | None = None  # downscaled cells: the byte of RAM that has been found to name the room
    player_axes: list[list[int]] = field(default_factory=list)  # downscaled cells, if no screen shows the player
    probed_at_frames: int = 0  # when more of those were last looked for
    room_byte_at_cuts: int = 0  # the evidence on which it was last changed
    room_evidence: RoomEvidence = field(default_factory=_no_evidence)
    ram_map: dict[str, Any] | None = None  # RAM cells: the bytes that they read
    # Where a policy returns: the last id of a segment, and the best cell that it reliably reaches.
    legs: int = 0
    best_cell: int = 1
    # The batch that a limit may have cut short: its rollouts that are still to be merged, and the number of its first.
    batch_left: int = 0
    batch_start: int = 0

    @classmethod
    def of_stored(cls, stored: Mapping[str, Any]) -> Counters:
        return cls(**upgrade_search.counters(dict(stored)))

    def __post_init__(self) -> None:
        if "values" not in self.room_evidence:  # format 1 kept too little to go on from
            self.room_evidence = _no_evidence()


@dataclass
class Changes:
    cells: set[Cell] = field(default_factory=set)
    counted_cells: set[Cell] = field(default_factory=set)  # only their counts changed
    dropped_cells: list[int] = field(default_factory=list)
    regions: set[Region] = field(default_factory=set)
    samples: dict[int, bytes] = field(default_factory=dict)
    looks: dict[str, int] = field(default_factory=dict)
    transitions: dict[tuple[str, str], bytes] = field(default_factory=dict)


class Archive:
    def __init__(self, counters: Counters | None = None) -> None:
        self.cells: dict[bytes, Cell] = {}  # in the order of their ids
        self.regions: dict[tuple[str, float, str], Region] = {}
        self.looks: dict[str, int] = {}  # downscaled cells: the atoms of each area's first screen
        self.transitions: dict[tuple[str, str], bytes] = {}  # the fewest actions that led from one place to the next
        self.places: set[str] = set()  # that they lead to
        self.claimants: defaultdict[Region, list[Cell]] = defaultdict(list)  # the cells that have an `atom`
        # "score": the best trajectory; "finished": the best whole episode; "goal": the best way to a goal
        self.records: dict[str, State] = {}
        self.planned: deque[Rollout] = deque()
        self.samples: dict[int, bytes] = {}  # a ring of recent compressed screens, by slot
        self.counters = counters or Counters()
        self.tree = SegmentTree()
        self.changes = Changes()

    def region(self, area: str, progress: float, key_rooms: str = "") -> Region:
        """The region of that name, which is made if it is new."""
        name = area, progress, key_rooms
        if name not in self.regions:
            self.regions[name] = Region(len(self.regions) + 1, area, progress, key_rooms=key_rooms)
            self.changes.regions.add(self.regions[name])
        return self.regions[name]

    def add_area(self, look: int, prefix: str = "") -> str:
        area = f"{prefix}screen={len(self.looks) + 1}"
        self.looks[area] = self.changes.looks[area] = look
        return area

    def add_cell(self, key: bytes, features: str | None, region: Region, state: State) -> Cell:
        self.counters.last_cell_id += 1
        cell = Cell(self.counters.last_cell_id, key, features, region, state, self.counters.frames)
        self.cells[key] = cell
        self.tree.hold(state.segment)
        self.changes.cells.add(cell)
        return cell

    def first_of(self, cell: Cell) -> Cell | None:
        """If this is a twin, which is another state of some cell, kept under a longer key: that cell."""
        is_longer = len(cell.key) > KEY_BYTES and self.counters.resolution is None
        return self.cells.get(cell.key[:KEY_BYTES]) if is_longer else None

    def replace_state(self, cell: Cell, state: State) -> None:
        self.tree.hold(state.segment)
        self.tree.release(cell.state.segment)
        cell.state, cell.is_expanded = state, False
        self.changes.cells.add(cell)

    def rekey(self, keys: list[bytes]) -> None:
        """Give each cell its new key. Of cells that now share one, the best stays: safe first, then by merit."""
        winners: dict[bytes, Cell] = {}
        for cell, key in zip(self.cells.values(), keys, strict=True):
            cell.key = key
            rival = winners.setdefault(key, cell)
            if (cell.safe, cell.state.merit) > (rival.safe, rival.state.merit):
                winners[key] = cell
        kept = {}
        for cell in self.cells.values():
            if winners[cell.key] is cell:
                kept[cell.key] = cell
            else:
                self.tree.release(cell.state.segment)
                self.changes.dropped_cells.append(cell.id)
        self.cells = kept
        self.index_claimants()
        self.changes.cells = set(kept.values())
        self.changes.counted_cells.clear()

    def set_atom(self, cell: Cell, atom: int | None) -> None:
        if cell.atom is not None:
            self.claimants[cell.region].remove(cell)
        if atom is not None:
            self.claimants[cell.region].append(cell)
        cell.atom = atom

    def index_claimants(self) -> None:
        self.claimants.clear()
        for cell in self.cells.values():
            if cell.atom is not None:
                self.claimants[cell.region].append(cell)

    def offer_record(self, name: str, state: State) -> bool:
        """Whether the state beat the record, and took its place."""
        holder = self.records.get(name)
        if holder is not None and state.merit <= holder.merit:
            return False
        self.tree.hold(state.segment)
        self.records[name] = state
        if holder is not None:
            self.tree.release(holder.segment)
        return True

    def drop_record(self, name: str) -> None:
        if name in self.records:
            self.tree.release(self.records.pop(name).segment)

    def plan(self, cell: Cell, past_deaths: bool, branches: int = 1, **plan: Unpack[Plan]) -> Rollout:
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
        slot = self.counters.samples % capacity
        self.samples[slot] = self.changes.samples[slot] = screen
        self.counters.samples += 1

    def clear_samples(self) -> None:
        self.samples, self.changes.samples, self.counters.samples = {}, {}, 0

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
