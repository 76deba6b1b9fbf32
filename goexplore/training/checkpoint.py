"""Everything that training needs to go on, in one file that is replaced whole."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from goexplore.errors import GoExploreError
from goexplore.files import replacing
from goexplore.policies.policy import load_tensors, pack_tensors

FILE_NAME = "checkpoint.safetensors"

_SAVED_BYTES_A_SECOND = 10_000_000
_SOONEST, _LATEST = 2, 50  # seconds
_OPTIMIZER, _STORED_OPTIMIZER = "optimizer._extra_state", "descent._extra_state"  # how keys end


def save_period(directory: Path) -> float:
    """A large replay buffer is saved less often."""
    return min(max((directory / FILE_NAME).stat().st_size / _SAVED_BYTES_A_SECOND, _SOONEST), _LATEST)


def save(directory: Path, learnt: nn.Module, notes: dict[str, Any]) -> None:
    """A module's extra state, which is a dictionary of tensors, is stored under KEY/NAME."""
    tensors: dict[str, Tensor] = {}
    for key, state in learnt.state_dict().items():
        key = key.replace(_OPTIMIZER, _STORED_OPTIMIZER)
        tensors |= {f"{key}/{name}": each for name, each in state.items()} if isinstance(state, dict) else {key: state}
    with replacing(directory / FILE_NAME) as draft:
        draft.write_bytes(pack_tensors(tensors, notes))


def load(directory: Path, learnt: nn.Module) -> dict[str, Any]:
    """Restores the module, and returns the notes."""
    path = directory / FILE_NAME
    tensors, notes = _read(path)
    state: dict[str, Any] = {}
    own_keys = learnt.state_dict().keys()
    for full_name, tensor in tensors.items():
        key, _, name = full_name.partition("/")
        key = key if key in own_keys else key.replace(_STORED_OPTIMIZER, _OPTIMIZER)
        if name:
            state.setdefault(key, {})[name] = tensor
        else:
            state[key] = tensor
    try:
        learnt.load_state_dict(state)
    except (RuntimeError, ValueError, KeyError) as error:
        raise GoExploreError(f"{path} does not fit this job's agent. Is it from another job?") from error
    return notes


def read_notes(directory: Path) -> dict[str, Any]:
    return _read(directory / FILE_NAME)[1]


def _read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not path.is_file():
        raise GoExploreError(f"Training cannot go on without {path}. Restore it from a copy.")
    return load_tensors(path.read_bytes(), str(path))
