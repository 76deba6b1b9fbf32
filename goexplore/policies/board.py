"""A job's curves for TensorBoard."""

from collections.abc import Mapping
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter


class Board:
    def __init__(self, directory: Path, frames: int) -> None:
        # Points from past the checkpoint, which a crash may have left, are purged.
        self._writer = SummaryWriter(str(directory / "tensorboard"), purge_step=frames + 1, flush_secs=10)

    def add(self, values: Mapping[str, float | None], frames: int) -> None:
        for name, value in values.items():
            if value is not None:
                self._writer.add_scalar(name, value, frames)

    def close(self) -> None:
        self._writer.close()
