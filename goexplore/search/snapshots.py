"""Which states get a snapshot, outside Atari, where one may cost more than a whole rollout's steps or megabytes.

None of this changes an archive: a state without a snapshot is reached by playing its actions again.
"""

import math
import pickle
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from archive.memory import Cell
from archive.trajectories import Action, Actions, State
from goexplore.envs.simulator import Simulator
from goexplore.settings import ExploreSettings

_DEFERRED = b"deferred"  # no other snapshot begins so
_MOST_CELLS_REMEMBERED = 200_000


class Start(NamedTuple):
    """Where a rollout begins."""

    snapshot: bytes
    score: float = 0
    length: int = 0
    route: Actions = b""  # from reset, in place of a snapshot that was dropped

    @classmethod
    def of(cls, state: State) -> "Start":
        return cls(state.snapshot, state.score, state.length, b"" if state.snapshot else state.actions())


class SnapshotTaker:
    """Lives in a worker. Most arrivals are no better than one that it has reported before, and so will not be kept.

    Such an arrival's snapshot is deferred: it is that of the rollout's start, with the actions since.
    """

    def __init__(self, simulator: Simulator, settings: ExploreSettings) -> None:
        self._simulator, self._best = simulator, dict[Hashable, tuple[float, int]]()
        self._defers = not simulator.env_spec.is_atari and simulator.env_spec.restoring != "replay"
        # All rollouts under way may send half as many bytes as the archive keeps.
        self._bytes_a_rollout = settings.snapshot_memory / (2 * settings.batch_size * (settings.lag + 1))

    def go_to(self, start: Start, defers_all: bool = False) -> tuple[bytes, int]:
        """Returns the start's real snapshot, if it had none, and the frames that this cost beyond a restore's.

        Where the arrivals will be a step away, a step is cheaper than a snapshot, and it `defers_all`.
        """
        self._defers_all = defers_all
        simulator, rebuilt, route = self._simulator, b"", start.route
        if start.snapshot.startswith(_DEFERRED):
            earlier, route = pickle.loads(start.snapshot.removeprefix(_DEFERRED))
            simulator.restore(earlier)
        elif start.snapshot:
            simulator.restore(start.snapshot)
        else:
            simulator.reset()
        for action in route:
            simulator.step(action)
        if route or not start.snapshot:
            rebuilt = simulator.snapshot()
        self._start, self._bytes_left = start._replace(snapshot=rebuilt or start.snapshot), self._bytes_a_rollout
        return rebuilt, 0 if simulator.env_spec.restoring == "replay" else len(route) * simulator.env_spec.frames_a_step

    def capture(self, identity: Hashable, points: float, actions: Sequence[Action]) -> Any:
        """For the simulator to `pack`."""
        if self._simulator.env_spec.is_atari:
            return self._simulator.capture()
        if self._bytes_left <= 0:
            return b""
        merit = self._start.score + points, -self._start.length - len(actions)
        if self._defers and (self._defers_all or merit <= self._best.get(identity, (-math.inf, 0))):
            snapshot = _DEFERRED + pickle.dumps((self._start.snapshot, list(actions)))
        else:
            if len(self._best) >= _MOST_CELLS_REMEMBERED:
                self._best.clear()
            snapshot, self._best[identity] = self._simulator.snapshot(), merit
        self._bytes_left -= len(snapshot)
        return snapshot


class SnapshotBudget:
    """Past its bytes, the cells that were least recently reached or chosen lose their snapshots."""

    def __init__(self, most_bytes: int) -> None:
        self._left, self._sizes = most_bytes, OrderedDict[Cell, int]()

    def note(self, cell: Cell, is_used: bool = False) -> None:
        size, before = len(cell.state.snapshot), self._sizes.get(cell, 0)
        if size == before and not is_used:
            return
        self._left, self._sizes[cell] = self._left + before - size, size
        self._sizes.move_to_end(cell)
        while self._left < 0:
            oldest, size = self._sizes.popitem(last=False)
            oldest.state.snapshot, self._left = b"", self._left + size
