"""An agent's measures against frames, in TensorBoard and in the job's `measures` view."""

import os
import struct
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sqlalchemy import Connection
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import masked_crc32c

from archive.rows import put_measures
from goexplore.jobs import Context

Measures = Mapping[str, float | None]

# Points go by frames, so that a curve is the same on any machine, and as fine for a tiny job as for a long one.
_GROWTH_BETWEEN_POINTS, _MOST_FRAMES_BETWEEN_POINTS = 0.03, 10_000


class Logger:
    def __init__(self, context: Context, directory: Path, frames: int, measures: Callable[[], Measures]) -> None:
        # A SummaryWriter would open its file by name for every write, and the folder may be renamed.
        path = directory / "tensorboard" / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"
        path.parent.mkdir(parents=True, exist_ok=True)
        self._board = context.enter_context(path.open("ab", buffering=0))
        self._writer = context.writer
        self._measures = measures
        self._unsaved: dict[int, Measures] = {}
        self._due = float(frames)
        self._write(file_version="brain.Event:2")
        # This purges the points from past the checkpoint, which a crash may have left.
        self._write(step=frames + 1, session_log=SessionLog(status=SessionLog.START))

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
        points = [{"tag": name, "simple_value": value} for name, value in values.items() if value is not None]
        self._write(step=frames, summary={"value": points})

    def _record(self, frames: int) -> None:
        self._unsaved[frames] = self._measures()
        self.plot(frames, self._unsaved[frames])
        self._due = frames + min(frames * _GROWTH_BETWEEN_POINTS, _MOST_FRAMES_BETWEEN_POINTS)

    def _write(self, **fields: Any) -> None:
        """A record of TensorBoard's is a length and an event, each followed by its checksum."""
        event = Event(wall_time=time.time(), **fields).SerializeToString()
        length = struct.pack("<Q", len(event))
        self._board.write(b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (length, event)))
