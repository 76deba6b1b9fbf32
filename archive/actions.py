"""Sequences of actions."""

import zlib
from collections.abc import Iterable

Action = int | tuple[float, ...]
Actions = bytes | tuple[Action, ...]  # bytes wherever they fit, as most do

NOT_A_BYTE = b"\xff"  # a column that begins with this holds JSON


def as_actions(actions: Iterable[Action]) -> Actions:
    whole = tuple(actions)
    return bytes(whole) if all(map(_is_byte, whole)) else whole  # type: ignore[arg-type]


def checksum(actions: Actions, before: int) -> int:
    """It goes on from that of the actions before, wherever the two were cut apart."""
    if not isinstance(actions, bytes):
        actions = b"".join(bytes([each]) if _is_byte(each) else repr(each).encode() for each in actions)  # type: ignore[list-item]
    return zlib.crc32(actions, before)


def _is_byte(action: Action) -> bool:
    return isinstance(action, int) and action < NOT_A_BYTE[0]
