"""The heuristics that change what a downscaled cell is during a run: its resolution, its room and its player."""

import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from archive.memory import Archive
from goexplore.cells import ram
from goexplore.cells.catalogue import CellParams
from goexplore.cells.downscale import tune_as_published
from goexplore.search.heuristics import Heuristic
from goexplore.search.merge import Merge, stored_key
from goexplore.search.rollouts import Stream, generator
from goexplore.workers.pool import Workers

# This is the paper's schedule. Its first tuning follows the second batch, which is the first to end past 10,000 steps.
FIRST_TUNING, TUNING_PERIOD = 60_000, 40_000_000  # frames
MOST_CELLS, SAMPLE_SIZE = 50_000, 10_000

_SNAPSHOTS_A_TASK = 200
_SCREEN_WIDTH = 160
_FIRST_PROBING = 50_000  # frames
_AREAS_PROBED, _CELLS_PROBED = 8, 16


class CellTuner(Heuristic, ABC):
    @abstractmethod
    def is_due(self) -> bool:
        """Planning then waits until no rollout is under way, as that would report old keys."""

    @abstractmethod
    def tune(self) -> None:
        """Change the parameters of the cells, in the archive's counters."""

    def note_result(self) -> None:
        """It has tuned, and the archive has its new keys."""


def tune_cells(tuners: Sequence[CellTuner], archive: Archive, pool: Workers) -> None:
    """The archive is re-keyed only once, as that costs frames and merges cells for good."""
    before = CellParams.of(archive.counters)
    for tuner in tuners:
        tuner.tune()
    params = CellParams.of(archive.counters)
    if params.resolution and params != before:
        states = [cell.state for cell in archive.cells.values()]
        snapshots = [state.snapshot for state in states]
        firsts = range(0, len(snapshots), _SNAPSHOTS_A_TASK)
        tasks = [pool.submit("rekey", snapshots[first : first + _SNAPSHOTS_A_TASK], params) for first in firsts]
        keys = []
        for found, frames in map(pool.result, tasks):
            keys += found
            archive.counters.frames += frames
        archive.rekey([stored_key(archive, key, state) for key, state in zip(keys, states, strict=True)])
    for tuner in tuners:
        tuner.note_result()


@dataclass
class _LastTuning:
    frames: int = 0
    cells: int = 0


class ResolutionTuner(CellTuner):
    """The paper's re-tuning, on a sample of the screens that rollouts have seen since the last one."""

    def _setup(self) -> None:
        self._last = self.archive.state_of("retune", _LastTuning)

    def observe(self, merge: Merge) -> None:
        for screen in merge.result.screens:
            self.archive.add_sample(screen, SAMPLE_SIZE)

    def is_due(self) -> bool:
        archive = self.archive
        last = self._last
        next_at = last.frames + TUNING_PERIOD if last.frames else FIRST_TUNING
        # With small batches, an archive that stayed large would be tuned again at once, on a handful of screens.
        most_cells = MOST_CELLS if self.settings.method == "paper" else max(MOST_CELLS, 2 * last.cells)
        return bool(archive.samples) and (archive.counters.frames >= next_at or len(archive.cells) > most_cells)

    def tune(self) -> None:
        archive = self.archive
        counters = self.archive.counters
        screens = [
            np.frombuffer(zlib.decompress(screen), np.uint8).reshape(-1, _SCREEN_WIDTH)
            for screen in sorted(set(archive.samples.values()))
        ]
        archive.clear_samples()
        rng = generator(self.settings.seed, Stream.TUNING, counters.rollouts)
        counters.resolution = list(tune_as_published(screens, self.settings.cell_fraction, rng))

    def note_result(self) -> None:
        self._last.frames = self.archive.counters.frames
        self._last.cells = len(self.archive.cells)


@dataclass
class _RoomByteState:
    evidence: ram.RoomEvidence = field(default_factory=ram.no_evidence)
    chosen_at_cuts: int = 0  # The evidence had so many changes of scene when the present byte was chosen.


class RoomByteTuner(CellTuner):
    """Rooms may look alike, so a byte of RAM that changes with the scene becomes part of each cell."""

    def _setup(self) -> None:
        self._state = self.archive.state_of("room_byte", _RoomByteState)

    def observe(self, merge: Merge) -> None:
        result = merge.result
        if result.rams and not result.deaths:
            ram.weigh(self._state.evidence, result.changes_scene, result.rams)

    def is_due(self) -> bool:
        return self._best_byte() != self.archive.counters.room_byte

    def tune(self) -> None:
        self.archive.counters.room_byte = self._best_byte()
        self._state.chosen_at_cuts = self._state.evidence["cuts"]

    def _best_byte(self) -> int | None:
        return ram.room_byte(self._state.evidence, self.archive.counters.room_byte, self._state.chosen_at_cuts)


class HiddenPlayerTuner(CellTuner):
    """A game whose screen hides the player may keep the position in other bytes in a room than on its map."""

    def _setup(self) -> None:
        self._last = self.archive.state_of("hidden_player", _LastTuning)

    def is_due(self) -> bool:
        return self.archive.counters.frames >= max(_FIRST_PROBING, 2 * self._last.frames)

    def tune(self) -> None:
        counters = self.archive.counters
        pool = self.search.pool
        areas = defaultdict(list)
        for cell in self.archive.cells.values():
            areas[cell.region.area].append(cell.state.snapshot)
        largest = sorted(areas.values(), key=len, reverse=True)[:_AREAS_PROBED]
        tasks = [pool.submit("probe", each[-_CELLS_PROBED:]) for each in largest if len(each) >= _CELLS_PROBED]
        for axes, frames in map(pool.result, tasks):
            counters.frames += frames
            if axes and {axis.byte for axis in axes}.isdisjoint(byte for byte, _ in counters.player_axes):
                counters.player_axes += map(list, axes)
        self._last.frames = counters.frames
