"""Sequences of actions, in memory and in a column."""

import json
import zlib
from collections.abc import Iterable
from typing import Any

from sqlalchemy import LargeBinary, TypeDecorator

Action = int | tuple[float, ...]
Actions = bytes | tuple[Action, ...]  # bytes wherever they fit, as most do

_NOT_A_BYTE = b"\xff"  # a column that begins with this holds JSON


def as_actions(actions: Iterable[Action]) -> Actions:
    whole = tuple(actions)
    return bytes(whole) if all(map(_is_byte, whole)) else whole  # type: ignore[arg-type]


def checksum(actions: Actions, before: int) -> int:
    """It goes on from that of the actions before, wherever the two were cut apart."""
    if not isinstance(actions, bytes):
        actions = b"".join(bytes([each]) if _is_byte(each) else repr(each).encode() for each in actions)  # type: ignore[list-item]
    return zlib.crc32(actions, before)


def _is_byte(action: Action) -> bool:
    return isinstance(action, int) and action < _NOT_A_BYTE[0]


class StoredActions(TypeDecorator[Actions]):
    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: object) -> bytes:
        return value if isinstance(value, bytes) else _NOT_A_BYTE + zlib.compress(json.dumps(value).encode(), 1)

    def process_result_value(self, value: Any, dialect: object) -> Actions:
        if not value.startswith(_NOT_A_BYTE):
            return bytes(value)
        return tuple(tuple(each) if isinstance(each, list) else each for each in json.loads(zlib.decompress(value[1:])))
