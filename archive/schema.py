"""The private tables, as the newest migration leaves them. The public views are made by the migrations."""

import json
import zlib
from collections.abc import Collection
from typing import Any

from sqlalchemy import (
    INTEGER,
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

from archive.trajectories import NOT_A_BYTE, Actions

# Also the id of the newest Alembic revision.
FORMAT = 3

metadata = MetaData()

# 64 bits in both databases. SQLite makes a primary key the row's own id only if its type has this very name.
Integer = BigInteger().with_variant(INTEGER, "sqlite")


class Bits(TypeDecorator[int]):
    """A set of thousands of flags, held as one integer."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: object) -> bytes:
        return zlib.compress(value.to_bytes((value.bit_length() + 7) // 8, "little"), 1)

    def process_result_value(self, value: Any, dialect: object) -> int:
        return int.from_bytes(zlib.decompress(value), "little")


class StoredActions(TypeDecorator[Actions]):
    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: object) -> bytes:
        return value if isinstance(value, bytes) else NOT_A_BYTE + zlib.compress(json.dumps(value).encode(), 1)

    def process_result_value(self, value: Any, dialect: object) -> Actions:
        if not value.startswith(NOT_A_BYTE):
            return bytes(value)
        return tuple(tuple(each) if isinstance(each, list) else each for each in json.loads(zlib.decompress(value[1:])))


def _table(name: str, key: dict[str, Any], /, nullable: Collection[str] = (), **columns: Any) -> Table:
    """The `key` and the other columns are given with their types."""
    return Table(
        name,
        metadata,
        *(Column(column, kind, primary_key=True, autoincrement=False) for column, kind in key.items()),
        *(Column(column, kind, nullable=column in nullable) for column, kind in columns.items()),
    )


_BY_ID = {"id": Integer}
_BY_FRAMES = {"frames": BigInteger}
_STATE = dict[str, Any](segment_id=Integer, length=Integer, score=Double, gain=Double, snapshot=LargeBinary)

# fmt: off
job = _table(
    "t_job", _BY_ID, kind=Text, env=Text, created=Text, settings=JSON, limits=JSON, versions=JSON, counters=JSON,
    seconds=Double,
)
measures = _table("t_measures", {"frames": BigInteger, "name": Text}, value=Double)

# Phase 1
segments = _table("t_segments", _BY_ID, parent_id=Integer, start=Integer, actions=StoredActions, nullable=["parent_id"])
regions = _table(
    "t_regions", _BY_ID, area=Text, progress=Double, chosen=Integer, idle=Integer, exits=Integer, details=Bits,
    safe_details=Bits, left=Double, right=Double, is_deadly=Boolean, is_refined=Boolean, attempts=JSON, key_rooms=Text,
    nullable=["left", "right"],
)
looks = _table("t_looks", {"area": Text}, look=Bits)
cells = _table(
    "t_cells", _BY_ID, key=LargeBinary, features=Text, region_id=Integer, found_at=BigInteger, safe=Boolean,
    failures=Integer, chosen=Integer, seen=Integer, detail=Integer, **_STATE, lives=Integer, is_expanded=Boolean,
    reached=Integer, rate=Double, nullable=["features", "detail"],
)
transitions = _table("t_transitions", {"source": Text, "target": Text}, actions=LargeBinary)
records = _table("t_records", {"name": Text}, **_STATE)
planned = _table(
    "t_planned", {"number": Integer}, key=LargeBinary, region_id=Integer, past_deaths=Boolean, **_STATE, plan=JSON
)
samples = _table("t_samples", {"slot": Integer}, screen=LargeBinary)
progress = _table(
    "t_progress", _BY_FRAMES, seconds=Double, cells=Integer, best_score=Double, rooms=Integer, level=Integer,
    nullable=["rooms", "level"],
)

# Training
demonstrations = _table(
    "t_demonstrations", _BY_ID, source=Text, actions=StoredActions, length=Integer, score=Double, seed=BigInteger
)
failures = _table("t_failures", {"demonstration_id": Integer, "step": Integer}, episodes=Integer)
shortcuts = _table("t_shortcuts", {"demonstration_id": Integer, "first": Integer}, last=Integer, actions=LargeBinary)
curriculum = _table(
    "t_curriculum", {"frames": BigInteger, "stage": Integer}, seconds=Double, demonstration_id=Integer, first=Integer,
    goal=Integer, start=Integer, success_rate=Double, nullable=["success_rate"],
)
evaluations = _table("t_evaluations", _BY_FRAMES, mean=Double, success=Double, nullable=["success"])
layouts = _table(
    "t_layouts", _BY_ID, seed=BigInteger, found_at=BigInteger, frames=BigInteger, cells=Integer, is_solved=Boolean,
    score=Double, length=Integer, actions=StoredActions, start=Integer,
)
# fmt: on
