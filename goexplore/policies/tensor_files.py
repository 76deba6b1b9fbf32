"""The file format of policies and checkpoints: named tensors, and notes in JSON. Loading one runs no code."""

import json
import zlib
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from archive.upgrade.agents import looks_whole, named_tensors
from goexplore.agents.optimizer import State
from goexplore.errors import GoExploreError

FORMAT = 2

_NOTES = "notes"
_LARGEST_FILE = 2 * 10**9  # bytes
_UNREADABLE = "it is not a whole file that goexplore made"


def pack_tensors(tensors: State, notes: dict[str, Any]) -> bytes:
    """The notes are a tensor too, as safetensors gives its own metadata only for a file on disk."""
    tensors = {name: each.cpu().contiguous() for name, each in tensors.items()}
    text = json.dumps({"format": FORMAT, "checksum": _checksum(tensors, notes)} | notes).encode()
    return safetensors.torch.save(tensors | {_NOTES: torch.frombuffer(bytearray(text), dtype=torch.uint8)})


def load_tensors(saved: bytes, name: str) -> tuple[State, dict[str, Any]]:
    try:
        tensors = safetensors.torch.load(saved)
        notes = json.loads(tensors.pop(_NOTES).numpy().tobytes())
        found = notes.pop("format")
        if found > FORMAT:
            raise GoExploreError(f"{name} has format {found}, from a newer goexplore. Upgrade to open it.")
        checksum = notes.pop("checksum", None)
        is_whole = looks_whole(tensors) if checksum is None else checksum == _checksum(tensors, notes)
        tensors = named_tensors(tensors)
    except (SafetensorError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise damaged(name, _UNREADABLE) from error
    if not is_whole:
        raise damaged(name, "it has changed since it was saved")
    return tensors, notes


def read_policy_file(path: Path) -> bytes:
    """For `Policy.load`. A file that is too large, or of another kind, is refused without being read whole."""
    try:
        with path.open("rb") as file:
            if path.stat().st_size > _LARGEST_FILE:
                raise GoExploreError(f"{path} is larger than the limit of {_LARGEST_FILE // 10**9} GB for a policy.")
            with safe_open(path, "pt") as header:
                header.get_slice(_NOTES)
            return file.read()
    except OSError as error:
        raise GoExploreError(f"Cannot read {path}: {error.strerror}.") from None
    except SafetensorError as error:
        raise damaged(str(path), _UNREADABLE) from error


def _checksum(tensors: State, notes: dict[str, Any]) -> int:
    names = sorted(tensors)
    checksum = zlib.crc32(json.dumps([names, notes]).encode())
    for name in names:
        if tensors[name].numel():
            checksum = zlib.crc32(tensors[name].detach().flatten().view(torch.uint8).numpy().data, checksum)
    return checksum


def damaged(name: str, sign: str) -> GoExploreError:
    return GoExploreError(f"{name} is damaged: {sign}. Restore it from a copy.")
