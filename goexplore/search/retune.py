"""When downscaled cells are re-tuned, and how the archive follows."""

import zlib
from collections import defaultdict

import numpy as np

from archive.memory import Archive
from goexplore.cells import room_byte
from goexplore.cells.catalogue import CellParams
from goexplore.cells.downscale import Resolution, tune
from goexplore.search.merge import stored_key
from goexplore.search.rollouts import Stream, generator
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import Workers

_GROWTH = 4
_SNAPSHOTS_A_TASK = 200
_SCREEN_WIDTH = 160
_FIRST_PROBING = 50_000  # frames
_AREAS_PROBED, _CELLS_PROBED = 8, 16


def is_due(archive: Archive, settings: ExploreSettings) -> bool:
    has_new_room_byte = _room_byte(archive) != archive.counters.room_byte
    return has_new_room_byte or _probing_is_due(archive) or _resolution_is_due(archive, settings)


def _probing_is_due(archive: Archive) -> bool:
    counters = archive.counters
    return bool(counters.player_axes) and counters.frames >= max(_FIRST_PROBING, 2 * counters.probed_at_frames)


def _room_byte(archive: Archive) -> int | None:
    counters = archive.counters
    return room_byte.room_byte(counters.room_evidence) if counters.room_byte is None else counters.room_byte


def _resolution_is_due(archive: Archive, settings: ExploreSettings) -> bool:
    if not archive.samples:
        return False
    counters = archive.counters
    last = counters.tuned_at_frames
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
