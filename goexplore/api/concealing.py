"""Taking secret arguments out of the policies and demonstrations that releases 1 and 2 left in a job's folder."""

import json
import struct
from contextlib import suppress
from pathlib import Path

from archive.credentials import conceal_stored
from goexplore.files import replacing

_LENGTH = struct.Struct("<Q")  # of the JSON header, with which a safetensors file begins
_POLICIES = ("policy.safetensors", "latest.safetensors")


def conceal_in_files(directory: Path) -> None:
    """A file without a secret is left as it is, and so is a damaged one."""
    for folder in (directory, directory / "explorer"):
        for path in filter(Path.is_file, (folder / name for name in _POLICIES)):
            with suppress(ValueError, LookupError, TypeError, RecursionError, struct.error):
                _conceal_in_policy(path)
    for path in directory.glob("crash*.json"):
        with suppress(ValueError, TypeError, RecursionError):
            if text := _concealed(path.read_bytes()):
                _write(path, text + b"\n")


def _conceal_in_policy(path: Path) -> None:
    """Its description is a tensor of bytes. This edits the file itself, as `copy` imports no torch."""
    saved = path.read_bytes()
    start = _LENGTH.size + _LENGTH.unpack_from(saved)[0]
    header = json.loads(saved[_LENGTH.size : start])
    first, end = header["notes"]["data_offsets"]
    if not (notes := _concealed(saved[start + first : start + end])):
        return
    growth = len(notes) - (end - first)
    for tensor in header.values():
        tensor["data_offsets"] = [offset + growth if offset >= end else offset for offset in tensor["data_offsets"]]
    header["notes"]["shape"] = [len(notes)]
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % _LENGTH.size)  # so that the tensors stay aligned
    _write(path, _LENGTH.pack(len(text)) + text + saved[start : start + first] + notes + saved[start + end :])


def _concealed(text: bytes) -> bytes | None:
    stored = json.loads(text)
    changed = json.dumps(conceal_stored(stored))
    is_newer = "checksum" in stored  # which an edit would break
    return None if is_newer or changed == json.dumps(stored) else changed.encode()


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)
