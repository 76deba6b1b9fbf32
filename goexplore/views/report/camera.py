"""Pictures of cells."""

from collections.abc import Iterable

from sqlalchemy import bindparam, select

from archive import schema
from archive.reader import Reader
from goexplore.envs.atari import NOOP, Atari
from goexplore.envs.simulator import Simulator
from goexplore.views.report.budget import Budget, Stopwatch
from goexplore.views.report.pictures import encode_picture
from goexplore.views.report.room_map import RoomMap

_SNAPSHOT = select(schema.cells.c.snapshot).where(schema.cells.c.id == bindparam("id"))


def photograph(
    reader: Reader, simulator: Simulator, cell_ids: Iterable[int], budget: Budget, rooms: RoomMap | None
) -> dict[int, str]:
    """Takes them in order, until the time or the bytes are spent."""
    pictures, watch, bytes_left = {}, Stopwatch(budget.seconds), budget.picture_bytes
    for cell_id in cell_ids:
        _go_to(reader, simulator, cell_id)
        screen = simulator.rgb
        pictures[cell_id] = encode_picture(screen)
        if rooms:
            rooms.add_pictured_cell(cell_id, simulator.ram, screen)
        bytes_left -= len(pictures[cell_id])
        if bytes_left <= 0 or watch.share_used >= 1:
            break
    return pictures


def _go_to(reader: Reader, simulator: Simulator, cell_id: int) -> None:
    if isinstance(simulator, Atari):
        snapshot = reader.connection.execute(_SNAPSHOT, {"id": cell_id}).scalar_one()
        if simulator.is_intact(snapshot):
            simulator.restore(snapshot)
            if reader.job.settings["cells"] == "domain":  # such a snapshot leaves the screen stale
                simulator.play_frames([NOOP])
            return
    simulator.reset()
    for action in reader.cell_trajectory(cell_id).actions:
        simulator.step(action)
