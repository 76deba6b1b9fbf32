"""The private tables, as the newest migration leaves them. The public views are made by the migrations."""

import json
import zlib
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


def _id(name: str = "id") -> Column[int]:
    return Column(name, Integer, primary_key=True, autoincrement=False)


def _required(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in types.items()]


def _state() -> list[Column[Any]]:
    return _required(segment_id=Integer, length=Integer, score=Double, gain=Double, snapshot=LargeBinary)


job = Table(
    "t_job",
    metadata,
    _id(),
    *_required(kind=Text, env=Text, created=Text, settings=JSON, limits=JSON, versions=JSON),
    *_required(counters=JSON, seconds=Double),
)
segments = Table(
    "t_segments",
    metadata,
    _id(),
    Column("parent_id", Integer),
    *_required(start=Integer, actions=StoredActions),
)
regions = Table(
    "t_regions",
    metadata,
    _id(),
    *_required(area=Text, progress=Double, chosen=Integer, idle=Integer, exits=Integer),
    *_required(details=Bits, safe_details=Bits),
    Column("left", Double),
    Column("right", Double),
    *_required(is_deadly=Boolean, is_refined=Boolean, attempts=JSON, key_rooms=Text),
)
looks = Table("t_looks", metadata, Column("area", Text, primary_key=True), *_required(look=Bits))
cells = Table(
    "t_cells",
    metadata,
    _id(),
    *_required(key=LargeBinary),
    Column("features", Text),
    *_required(region_id=Integer, found_at=BigInteger),
    *_required(safe=Boolean, failures=Integer, chosen=Integer, seen=Integer),
    Column("detail", Integer),
    *_state(),
    *_required(lives=Integer, is_expanded=Boolean, reached=Integer, rate=Double),
)
transitions = Table(
    "t_transitions",
    metadata,
    Column("source", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    *_required(actions=LargeBinary),
)
records = Table("t_records", metadata, Column("name", Text, primary_key=True), *_state())
planned = Table(
    "t_planned",
    metadata,
    _id("number"),
    *_required(key=LargeBinary, region_id=Integer, past_deaths=Boolean),
    *_state(),
    *_required(plan=JSON),
)
samples = Table("t_samples", metadata, _id("slot"), *_required(screen=LargeBinary))
progress = Table(
    "t_progress",
    metadata,
    Column("frames", BigInteger, primary_key=True, autoincrement=False),
    *_required(seconds=Double, cells=Integer, best_score=Double),
    Column("rooms", Integer),
    Column("level", Integer),
)
demonstrations = Table(
    "t_demonstrations",
    metadata,
    _id(),
    *_required(source=Text, actions=StoredActions, length=Integer, score=Double, seed=BigInteger),
)
failures = Table("t_failures", metadata, _id("demonstration_id"), _id("step"), *_required(episodes=Integer))
shortcuts = Table(
    "t_shortcuts", metadata, _id("demonstration_id"), _id("first"), *_required(last=Integer, actions=LargeBinary)
)
curriculum = Table(
    "t_curriculum",
    metadata,
    Column("frames", BigInteger, primary_key=True, autoincrement=False),
    _id("stage"),
    *_required(seconds=Double, demonstration_id=Integer, first=Integer, goal=Integer, start=Integer),
    Column("success_rate", Double),
)
evaluations = Table(
    "t_evaluations",
    metadata,
    Column("frames", BigInteger, primary_key=True, autoincrement=False),
    *_required(mean=Double),
    Column("success", Double),  # null where the task defines no success
)
measures = Table(
    "t_measures",
    metadata,
    Column("frames", BigInteger, primary_key=True, autoincrement=False),
    Column("name", Text, primary_key=True),
    *_required(value=Double),
)
layouts = Table(
    "t_layouts",
    metadata,
    _id(),
    *_required(seed=BigInteger, found_at=BigInteger, frames=BigInteger, cells=Integer, is_solved=Boolean),
    *_required(score=Double, length=Integer, actions=StoredActions, start=Integer),
)
