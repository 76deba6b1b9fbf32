"""A level cannot be entered again, so the next one waits while the points of its last room are collected."""

from collections.abc import Iterator

from archive.memory import Archive, Cell, Region
from goexplore.cells.base import level_of

_STEPS_A_CHOICE = 8  # a cell that has been chosen counts as this much further from the present moment


def note_entry(archive: Archive, region: Region, came_from: Region) -> None:
    """Of a region that is new."""
    is_another_level = level_of(region.area) != level_of(came_from.area)
    if is_another_level and all(each.progress <= region.progress for each in archive.regions.values()):
        archive.counters.last_room, archive.counters.last_room_rollouts = list(came_from.name), 0


def sweep(archive: Archive, rollouts: int) -> Iterator[Cell]:
    """Goes through the time spent in that room, and starts from whatever has scored most by each moment."""
    counters = archive.counters
    if not counters.last_room or counters.last_room_rollouts >= rollouts or archive.records["score"].score <= 0:
        return
    region = archive.region(*counters.last_room)
    cells = [cell for cell in archive.cells.values() if cell.region is region]
    lengths = [cell.state.length for cell in cells]
    while cells and counters.last_room_rollouts < rollouts:
        counters.last_room_rollouts += 1
        moment = min(lengths) + (max(lengths) - min(lengths)) * counters.last_room_rollouts / rollouts
        yield max(
            (cell for cell in cells if cell.state.length <= moment),
            key=lambda cell: (cell.state.score, cell.state.length - _STEPS_A_CHOICE * cell.chosen),
        )
