"""Everything that training needs to go on, in one file that is replaced whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from goexplore.errors import GoExploreError
from goexplore.files import replacing
from goexplore.policies.policy import load_tensors, pack_tensors

FILE_NAME = "checkpoint.safetensors"

_SAVED_BYTES_A_SECOND = 10_000_000
_SOONEST, _LATEST = 10, 50  # seconds


def seconds_between_saves(directory: Path) -> float:
    """A large replay memory is saved less often."""
    return min(max((directory / FILE_NAME).stat().st_size / _SAVED_BYTES_A_SECOND, _SOONEST), _LATEST)


def save(directory: Path, learnt: nn.Module, notes: dict[str, Any]) -> None:
    """A module's extra state, which is a dictionary of tensors, is stored under KEY/NAME."""
    tensors: dict[str, Tensor] = {}
    for key, state in learnt.state_dict().items():
        tensors |= {f"{key}/{name}": each for name, each in state.items()} if isinstance(state, dict) else {key: state}
    with replacing(directory / FILE_NAME) as draft:
        draft.write_bytes(pack_tensors(tensors, notes))


def load(directory: Path, learnt: nn.Module) -> dict[str, Any]:
    """Restores the module, and returns the notes."""
    path = directory / FILE_NAME
    if not path.is_file():
        raise GoExploreError(f"Training cannot go on without {path}. Restore it from a copy.")
    tensors, notes = load_tensors(path.read_bytes(), str(path))
    state: dict[str, Any] = {}
    for full_name, tensor in tensors.items():
        key, _, name = full_name.partition("/")
        if name:
            state.setdefault(key, {})[name] = tensor
        else:
            state[key] = tensor
    try:
        learnt.load_state_dict(state)
    except (RuntimeError, ValueError, KeyError) as error:
        raise GoExploreError(f"{path} does not fit this job's agent. Is it from another job?") from error
    return notes


class TensorBoardLogger:
    def __init__(self, directory: Path, frames: int) -> None:
        # Points from past the checkpoint, which a crash may have left, are purged.
        self._writer = SummaryWriter(str(directory / "tensorboard"), purge_step=frames + 1, flush_secs=10)

    def add(self, values: Mapping[str, float | None], frames: int) -> None:
        for name, value in values.items():
            if value is not None:
                self._writer.add_scalar(name, value, frames)

    def close(self) -> None:
        self._writer.close()
