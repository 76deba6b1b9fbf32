"""The format of policies and checkpoints: safetensors with JSON notes. Loading one runs no code."""

import json
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from archive.errors import GoExploreError

FORMAT = 1

_NOTES = "notes"


def pack_tensors(tensors: dict[str, Tensor], notes: dict[str, Any]) -> bytes:
    """The notes are a tensor too, as safetensors gives its own metadata only for a file on disk."""
    text = json.dumps({"format": FORMAT} | notes).encode()
    whole = tensors | {_NOTES: torch.frombuffer(bytearray(text), dtype=torch.uint8)}
    return safetensors.torch.save({name: each.cpu().contiguous() for name, each in whole.items()})


def load_tensors(saved: bytes, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        tensors = safetensors.torch.load(saved)
        notes = json.loads(tensors.pop(_NOTES).numpy().tobytes())
        found = notes.pop("format")
    except (SafetensorError, KeyError, ValueError) as error:
        raise GoExploreError(f"{name} is damaged, or was not made by goexplore.") from error
    if found != FORMAT:
        raise GoExploreError(f"{name} has format {found}, from a newer goexplore. Upgrade to open it.")
    return tensors, notes
