"""Which states get a snapshot, outside Atari, where one may cost more than a whole rollout's steps or megabytes.

None of this changes an archive: a state without a snapshot is reached by playing its actions again.
"""

import math
import pickle
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

from archive.memory import Cell
from archive.trajectories import Action, Actions, State
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import EnvSpec
from goexplore.playback import play_all
from goexplore.settings import ExploreSettings

_DEFERRED = b"deferred"  # no other snapshot begins so
_MOST_CELLS_REMEMBERED = 200_000


class RolloutStart(NamedTuple):
    snapshot: bytes
    score: float = 0
    length: int = 0
    actions: Actions = b""  # They lead there from reset, in place of a snapshot that was dropped.

    @classmethod
    def of(cls, state: State) -> Self:
        return cls(state.snapshot, state.score, state.length, b"" if state.snapshot else state.actions())


class SnapshotTaker:
    """It lives in a worker. Most arrivals are no better than one that it has reported before, and will not be kept.

    Such an arrival's snapshot is deferred: it is that of the rollout's start, with the actions since.
    """

    def __init__(self, simulator: Simulator, settings: ExploreSettings) -> None:
        self._simulator = simulator
        self._takes_all = simulator.env_spec.traits.stores_snapshots
        self._replays = simulator.env_spec.restoring == "replay"
        self._best: dict[Hashable, tuple[float, int]] = {}  # The merit of the best snapshot taken in each cell.
        # All rollouts under way may send half as many bytes as the archive keeps.
        self._bytes_a_rollout = settings.snapshot_memory / (2 * settings.batch_size * (settings.lag + 1))

    def go_to(self, start: RolloutStart, defers_all: bool) -> tuple[bytes, int]:
        """Returns the start's real snapshot, if it had none, and the frames that this cost beyond a restore's.

        Where the arrivals will be a step away, a step is cheaper than a snapshot, and it `defers_all`.
        """
        snapshot = start.snapshot
        actions = start.actions
        if snapshot.startswith(_DEFERRED):
            snapshot, actions = pickle.loads(snapshot.removeprefix(_DEFERRED))
        play_all(self._simulator, actions, snapshot)
        rebuilt = self._simulator.snapshot() if actions or not snapshot else b""
        self._start = start._replace(snapshot=rebuilt or snapshot)
        self._defers_all = defers_all
        self._bytes_left = self._bytes_a_rollout
        return rebuilt, 0 if self._replays else len(actions)

    def capture(self, identity: Hashable, points: float, actions: Sequence[Action]) -> Any:
        """For the simulator to `pack`."""
        if self._takes_all:
            return self._simulator.capture()
        if self._bytes_left <= 0:
            return b""
        merit = self._start.score + points, -self._start.length - len(actions)
        if not self._replays and (self._defers_all or merit <= self._best.get(identity, (-math.inf, 0))):
            snapshot = _DEFERRED + pickle.dumps((self._start.snapshot, list(actions)))
        else:
            if len(self._best) >= _MOST_CELLS_REMEMBERED:
                self._best.clear()
            self._best[identity] = merit
            snapshot = self._simulator.snapshot()
        self._bytes_left -= len(snapshot)
        return snapshot


class SnapshotBudget:
    """Past its bytes, the cells that were least recently reached or chosen lose their snapshots."""

    def __init__(self, most_bytes: int) -> None:
        self._left = most_bytes
        self._sizes = OrderedDict[Cell, int]()

    @classmethod
    def of(cls, env_spec: EnvSpec, settings: ExploreSettings) -> Self | None:
        return None if env_spec.traits.stores_snapshots else cls(settings.snapshot_memory)

    def note(self, cell: Cell, is_used: bool = False) -> None:
        size = len(cell.state.snapshot)
        before = self._sizes.get(cell, 0)
        if size == before and not is_used:
            return
        self._left += before - size
        self._sizes[cell] = size
        self._sizes.move_to_end(cell)
        while self._left < 0:
            oldest, size = self._sizes.popitem(last=False)
            oldest.state.snapshot = b""
            self._left += size
