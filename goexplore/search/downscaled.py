"""What only downscaled cells need of the search: re-tuning them, and sweeping a game of limited length."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np

from archive.memory import Archive, Cell
from archive.trajectories import State
from goexplore.cells import ram
from goexplore.cells.catalogue import CellParams
from goexplore.cells.downscale import Resolution, tune, tune_as_published
from goexplore.search.rollouts import Stream, generator
from goexplore.search.selectors.frontier import PriorityQueue
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import Workers

_GROWTH = 4
_SNAPSHOTS_A_TASK = 200
_SCREEN_WIDTH = 160
_FIRST_PROBING = 50_000  # frames
_AREAS_PROBED, _CELLS_PROBED = 8, 16

MOMENT_STEPS = 32

_USUAL_CHOICE_EVERY = 4  # rollouts
_COST_OF_A_POINT = 10_000  # in visits, so that the score decides first


def stored_key(archive: Archive, key: bytes, state: State) -> bytes:
    """A hidden player's cell is only a place. The points won go with it, or a doomed win would displace the rest."""
    return key + f"{state.gain:.0f}".encode() if archive.counters.player_axes and state.gain else key


def retuning_is_due(archive: Archive, settings: ExploreSettings) -> bool:
    has_new_room_byte = _room_byte(archive) != archive.counters.room_byte
    return has_new_room_byte or _probing_is_due(archive) or _resolution_is_due(archive, settings)


def _probing_is_due(archive: Archive) -> bool:
    counters = archive.counters
    return bool(counters.player_axes) and counters.frames >= max(_FIRST_PROBING, 2 * counters.probed_at_frames)


def _room_byte(archive: Archive) -> int | None:
    counters = archive.counters
    return ram.room_byte(counters.room_evidence) if counters.room_byte is None else counters.room_byte


def _resolution_is_due(archive: Archive, settings: ExploreSettings) -> bool:
    if not archive.samples:
        return False
    counters = archive.counters
    last = counters.tuned_at_frames
    if settings.method == "paper":
        next_at = last + settings.retune_every if last else settings.retune_first
        return counters.frames >= next_at or len(archive.cells) > settings.retune_cells
    next_at = min(last * _GROWTH, last + settings.retune_every) if last else settings.retune_first
    # If a re-tuning leaves the archive large, the next waits until it has doubled.
    most_cells = max(settings.retune_cells, 2 * counters.tuned_at_cells)
    return counters.frames >= next_at or len(archive.cells) > most_cells


def retune(archive: Archive, settings: ExploreSettings, pool: Workers) -> None:
    """No rollout may be in flight, as it would report old keys."""
    counters = archive.counters
    assert counters.resolution is not None and not archive.planned
    before, tunes = CellParams.of(counters), _resolution_is_due(archive, settings)
    if tunes:
        screens = [
            np.frombuffer(zlib.decompress(screen), np.uint8).reshape(-1, _SCREEN_WIDTH)
            for screen in sorted(set(archive.samples.values()))
        ]
        rng = generator(settings.seed, Stream.TUNING, counters.rollouts)
        if settings.method == "paper":
            counters.resolution = list(tune_as_published(screens, settings.cell_fraction, rng))
            archive.clear_samples()
        else:
            counters.resolution = list(tune(screens, Resolution(*counters.resolution), settings.cell_fraction, rng))
    counters.room_byte = _room_byte(archive)
    if _probing_is_due(archive):
        _probe(archive, pool)
    if CellParams.of(counters) != before:
        _rekey(archive, pool)
    if tunes:
        counters.tuned_at_frames, counters.tuned_at_cells = counters.frames, len(archive.cells)


def _probe(archive: Archive, pool: Workers) -> None:
    """A game may keep a hidden player's position in other bytes in a room than on its map."""
    counters, areas = archive.counters, defaultdict(list)
    for cell in sorted(archive.cells.values(), key=lambda cell: cell.id):
        areas[cell.region.area].append(cell.state.snapshot)
    largest = sorted(areas.values(), key=len, reverse=True)[:_AREAS_PROBED]
    for task in [pool.submit("probe", each[-_CELLS_PROBED:]) for each in largest if len(each) >= _CELLS_PROBED]:
        axes, frames = pool.result(task)
        counters.frames += frames
        if axes and {axis.byte for axis in axes}.isdisjoint(byte for byte, _ in counters.player_axes):
            counters.player_axes += map(list, axes)
    counters.probed_at_frames = counters.frames


def _rekey(archive: Archive, pool: Workers) -> None:
    snapshots = [cell.state.snapshot for cell in archive.cells.values()]
    tasks = [
        pool.submit("rekey", snapshots[first : first + _SNAPSHOTS_A_TASK], CellParams.of(archive.counters))
        for first in range(0, len(snapshots), _SNAPSHOTS_A_TASK)
    ]
    results = [pool.result(task) for task in tasks]
    keys = zip((key for keys, _ in results for key in keys), archive.cells.values(), strict=True)
    archive.rekey([stored_key(archive, key, cell.state) for key, cell in keys])
    archive.counters.frames += sum(frames for _, frames in results)


def sweep_is_due(archive: Archive, settings: ExploreSettings) -> bool:
    """Only for downscaled cells: others have their own idea of progress."""
    finished = archive.records.get("finished")
    if finished is None or not settings.sweep_rollouts or archive.counters.resolution is None:
        return False
    return archive.counters.swept > 0 or finished.score >= archive.records["score"].score > 0


def earliness(length: int) -> float:
    """Added to a region's progress. Each moment then has regions of its own, in which all atoms are new again."""
    return 1 / (2 + length // MOMENT_STEPS)


class Sweep:
    """Once the best trajectory has run into the end of the game, the way to more points is to win them sooner.

    So a sweep goes through the episode from its start, a moment at a time, and explores from whatever has scored most
    by then. Its index of the cells by moment is built when first needed, as most runs never need it.
    """

    def __init__(self, archive: Archive, settings: ExploreSettings) -> None:
        self._archive, self._settings = archive, settings
        self._moments: dict[int, PriorityQueue[Cell]] = {}

    def update(self, cells: Iterable[Cell]) -> None:
        if self._moments:
            self._file(cells)

    def choose(self) -> Cell | None:
        """None leaves this rollout to the selector."""
        archive, counters = self._archive, self._archive.counters
        if not sweep_is_due(archive, self._settings) or counters.rollouts % _USUAL_CHOICE_EVERY == 0:
            return None
        if not self._moments:
            self._file(archive.cells.values())
        moment = counters.swept // self._settings.sweep_rollouts
        cell, finished = self._moments[moment].first() if moment in self._moments else None, archive.records["finished"]
        is_ahead = cell is not None and cell.state.score > finished.score
        counters.swept = counters.swept + 1 if is_ahead or moment * MOMENT_STEPS < finished.length else 0
        return cell

    def _file(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            moment = cell.state.length // MOMENT_STEPS
            if moment not in self._moments:
                self._moments[moment] = PriorityQueue(partial(_cost, moment))
            self._moments[moment].offer(cell)


def _cost(moment: int, cell: Cell) -> float | None:
    if cell.state.length // MOMENT_STEPS != moment:
        return None
    return (1 + cell.chosen + cell.seen) * (1 + cell.failures) - _COST_OF_A_POINT * cell.state.score
