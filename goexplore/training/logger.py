"""An agent's measures against frames, in TensorBoard and in the job's `measures` view."""

from collections.abc import Callable, Mapping
from pathlib import Path

from sqlalchemy import Connection
from torch.utils.tensorboard import SummaryWriter

from archive.rows import put_measures
from goexplore.jobs import Context

Measures = Mapping[str, float | None]

# Points go by frames, so that a curve is the same on any machine, and as fine for a tiny job as for a long one.
_GROWTH_BETWEEN_POINTS, _MOST_FRAMES_BETWEEN_POINTS = 0.03, 10_000


class Logger:
    def __init__(self, context: Context, directory: Path, frames: int, measures: Callable[[], Measures]) -> None:
        # Points from past the checkpoint, which a crash may have left, are purged.
        board = SummaryWriter(str(directory / "tensorboard"), purge_step=frames + 1, flush_secs=10)
        self._board, self._writer, self._measures = context.enter_context(board), context.writer, measures
        self._unsaved: dict[int, Measures] = {}
        self._due = float(frames)

    def record_if_due(self, frames: int) -> None:
        if frames >= self._due:
            self._record(frames)

    def save(self, frames: int) -> None:
        def store(connection: Connection) -> None:
            for at, measures in self._unsaved.items():
                put_measures(connection, at, measures)

        if frames not in self._unsaved:
            self._record(frames)
        self._writer.transact(store)
        self._unsaved.clear()

    def plot(self, frames: int, values: Measures) -> None:
        """In TensorBoard alone, for what has a view of its own."""
        for name, value in values.items():
            if value is not None:
                self._board.add_scalar(name, value, frames)

    def _record(self, frames: int) -> None:
        self._unsaved[frames] = self._measures()
        self.plot(frames, self._unsaved[frames])
        self._due = frames + min(frames * _GROWTH_BETWEEN_POINTS, _MOST_FRAMES_BETWEEN_POINTS)
