"""What only downscaled cells need of the search: re-tuning them, and sweeping a game of limited length."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from archive.memory import Archive, Cell, Plan, Proposal
from archive.trajectories import State
from goexplore.cells import ram
from goexplore.cells.catalogue import CellParams
from goexplore.cells.downscale import Resolution, tune, tune_as_published
from goexplore.search.rollouts import Stream, generator
from goexplore.settings import ExploreSettings
from goexplore.workers.pool import Workers

_GROWTH = 4
_SNAPSHOTS_A_TASK = 200
_SCREEN_WIDTH = 160
_FIRST_PROBING = 50_000  # frames
_AREAS_PROBED, _CELLS_PROBED = 8, 16

MOMENT_STEPS = 32

_USUAL_CHOICE_EVERY = 4  # rollouts
_HORIZONS = (0, 1, 0, 2, 0, 1, 0, 4)  # in rollouts' lengths, by turns. Points may come long after what won them.
_REPEATING_SHARE, _RECENT_STEPS = 0.5, 320  # of rollouts begin with a stretch of what has lately won points
_STEPS_A_VISIT = 2  # a cell that has been visited counts as this much later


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
    return ram.room_byte(counters.room_evidence, counters.room_byte, counters.room_byte_at_cuts)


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
    if (room_byte := _room_byte(archive)) != counters.room_byte:
        counters.room_byte, counters.room_byte_at_cuts = room_byte, counters.room_evidence["cuts"]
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

    So a sweep goes through the episode from its start, and plans with a rolling horizon: it explores from the way to
    whatever has scored most by some steps later. Its index is built when first needed, as most runs never need it.
    """

    def __init__(self, archive: Archive, settings: ExploreSettings) -> None:
        self._archive, self._settings = archive, settings
        self._moments = defaultdict[int, set[Cell]](set)  # some of the cells have since moved to another

    def update(self, cells: Iterable[Cell]) -> None:
        if self._moments:
            self._file(cells)

    def choose(self, rng: np.random.Generator) -> Proposal | None:
        """None leaves this rollout to the selector."""
        archive, counters, settings = self._archive, self._archive.counters, self._settings
        if not sweep_is_due(archive, settings) or counters.rollouts % _USUAL_CHOICE_EVERY == 0:
            return None
        if not self._moments:
            self._file(archive.cells.values())
        now = counters.swept * MOMENT_STEPS // settings.sweep_rollouts
        horizon = _HORIZONS[counters.swept % len(_HORIZONS)] * settings.rollout_steps
        best = min(self._between(now - MOMENT_STEPS, now + horizon), key=_cost, default=None)
        finished = archive.records["finished"]
        is_ahead = best is not None and best.state.score > finished.score
        counters.swept = counters.swept + 1 if is_ahead or now < finished.length else 0
        if best is None:
            return None
        way, actions = best.state.lineage(), best.state.actions()
        earlier = self._between(now - horizon - MOMENT_STEPS, now)
        on_the_way = (cell for cell in earlier if cell.state.length <= way.get(cell.state.segment, -1))
        start = max(on_the_way, key=lambda cell: (cell.state.length, cell.id), default=best)
        opening = list(actions[start.state.length : min(now, len(actions))])
        steps = horizon or settings.rollout_steps
        if rng.random() < _REPEATING_SHARE:
            first = int(rng.integers(max(len(actions) - _RECENT_STEPS, 0), len(actions)))
            repeated = actions[first : first + int(rng.integers(steps))]
            opening, steps = [*opening, *repeated], steps - len(repeated)
        return start, Plan(opening=opening, steps=steps)

    def _file(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            self._moments[cell.state.length // MOMENT_STEPS].add(cell)

    def _between(self, first: int, last: int) -> Iterator[Cell]:
        for moment in range(first // MOMENT_STEPS, last // MOMENT_STEPS + 1):
            yield from (cell for cell in self._moments.get(moment, ()) if first <= cell.state.length <= last)


def _cost(cell: Cell) -> tuple[float, float, int]:
    visits = (1 + cell.chosen + cell.seen) * (1 + cell.failures)
    return -cell.state.score, cell.state.length + _STEPS_A_VISIT * visits, cell.id
