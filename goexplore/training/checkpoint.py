"""Everything that training needs to go on, in one file that is replaced whole."""

from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import BaseModel, ValidationError
from torch import nn

from archive.reader import JobRecord
from archive.upgrade.training import checkpoint_notes
from goexplore.agents.optimizer import State
from goexplore.errors import GoExploreError
from goexplore.files import replacing
from goexplore.policies.tensor_files import load_tensors, pack_tensors

FILE_NAME = "checkpoint.safetensors"

_SAVED_BYTES_A_SECOND = 10_000_000
_SHORTEST_PERIOD, _LONGEST_PERIOD = 2, 50  # seconds
_OWNER = "job"  # among the notes

_Notes = TypeVar("_Notes", bound=BaseModel)
_Arrays = TypeVar("_Arrays", bound=tuple[Any, ...])


def save_period(directory: Path) -> float:
    """A large replay buffer is saved less often."""
    seconds = (directory / FILE_NAME).stat().st_size / _SAVED_BYTES_A_SECOND
    return min(max(seconds, _SHORTEST_PERIOD), _LONGEST_PERIOD)


def save(directory: Path, learnt: nn.ModuleDict, notes: BaseModel | None = None, job: JobRecord | None = None) -> None:
    """`learnt` has an `agent`, and any other parts. A module's extra state is stored under KEY/NAME."""
    tensors: State = {}
    for key, state in learnt.state_dict().items():
        tensors |= {f"{key}/{name}": each for name, each in state.items()} if isinstance(state, dict) else {key: state}
    stored = notes.model_dump() if notes else {}
    if job:
        stored[_OWNER] = _name_of(job)
    with replacing(directory / FILE_NAME) as draft:
        draft.write_bytes(pack_tensors(tensors, stored))


class Checkpoint:
    """The file as it was read. One that names another job than the given one is refused."""

    def __init__(self, directory: Path, job: JobRecord | None = None) -> None:
        self._path = directory / FILE_NAME
        if not self._path.is_file():
            raise GoExploreError(f"Training cannot go on without {self._path}. Restore it from a copy.")
        self._tensors, self._notes = load_tensors(self._path.read_bytes(), str(self._path))
        if job and self._notes.get(_OWNER, _name_of(job)) != _name_of(job):
            raise GoExploreError(f"{self._path} is from another job. Put this job's own checkpoint back.")

    def notes(self, kind: type[_Notes]) -> _Notes:
        try:
            return kind.model_validate(checkpoint_notes(self._notes))
        except ValidationError as error:
            raise self._misfit() from error

    def has(self, part: str) -> bool:
        return any(name.startswith(f"{part}.") for name in self._tensors)

    def restore(self, learnt: nn.ModuleDict) -> None:
        """A part that the file lacks is left as it is, but the file must have the `agent`."""
        states: dict[str, dict[str, Any]] = {"agent": {}}
        for full_name, tensor in self._tensors.items():
            part, _, inner = full_name.partition(".")
            key, _, name = inner.partition("/")
            state = states.setdefault(part, {})
            if name:
                state.setdefault(key, {})[name] = tensor
            else:
                state[key] = tensor
        try:
            for part in states.keys() & learnt.keys():
                learnt[part].load_state_dict(states[part])
        except (RuntimeError, ValueError, KeyError) as error:
            raise self._misfit() from error

    def _misfit(self) -> GoExploreError:
        return GoExploreError(f"{self._path} does not fit this job's agent. Is it from another job?")


def tensors_of(arrays: Any) -> State:
    """For a module's extra state: those fields of a named tuple that are arrays."""
    fields = arrays._asdict().items()
    return {name: torch.tensor(each) for name, each in fields if each is not None and not isinstance(each, tuple)}


def arrays_of(kind: type[_Arrays], state: State, **others: Any) -> _Arrays:
    """The named tuple that `tensors_of` was given."""
    fields: tuple[str, ...] = kind._fields  # type: ignore[attr-defined]
    return kind(**{name: state[name].numpy() for name in fields if name in state}, **others)


def _name_of(job: JobRecord) -> str:
    """It stays the same when the job is copied or moved."""
    return f"{job.kind} {job.created} seed {job.settings['seed']}"
