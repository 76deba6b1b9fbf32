"""Format 1: the tables and the public views.

A released migration never changes, so it spells out its tables and does not import `archive.schema`.
"""

from typing import Any

from alembic import op
from sqlalchemy import INTEGER, JSON, BigInteger, Boolean, Column, Double, LargeBinary, Text

revision = "1"
down_revision = None

Integer = BigInteger().with_variant(INTEGER, "sqlite")

STATE = {"segment_id": Integer, "length": Integer, "score": Double, "gain": Double, "snapshot": LargeBinary}
NULLABLE = {"parent_id", "features", "rooms", "level", "success_rate", "detail", "left", "right"}

# PostgreSQL's columns have one type each, and these are numbers until `archive.feature_columns` finds text in one.
NUMBER_IN = """CREATE FUNCTION number_in(object text, key text) RETURNS numeric IMMUTABLE LANGUAGE sql AS $$
    SELECT CASE json_typeof(object::json -> key) WHEN 'number' THEN (object::json ->> key)::numeric END $$"""

VIEWS = {
    "run": """kind, env, created, {frames} AS frames, seconds,
        CAST(settings AS text) AS settings, CAST(versions AS text) AS versions
        FROM t_job""",
    "cells": """id, score, length, chosen AS times_chosen, seen AS times_seen, found_at,
        CAST(safe AS integer) AS safe, region_id AS region,
        {level} AS level, {room} AS room, {x} AS x, {y} AS y, {keys} AS keys, features
        FROM t_cells""",
    "regions": "id, area, progress, chosen AS times_chosen FROM t_regions",
    "best": "name, score, length FROM t_records",
    "progress": "frames, seconds, cells, rooms, level, best_score FROM t_progress",
    "demonstrations": """id, source, score, length AS original_length, length - (
            SELECT coalesce(sum(last - first - length(actions)), 0) FROM t_shortcuts WHERE demonstration_id = id
        ) AS length
        FROM t_demonstrations""",
    "curriculum": """frames, seconds, stage, demonstration_id AS demonstration, first, goal, start, success_rate
        FROM t_curriculum""",
    "failures": "demonstration_id AS demonstration, step, episodes FROM t_failures",
    "evaluations": "frames, mean, success FROM t_evaluations",
    "measures": "frames, name, value FROM t_measures",
}


def _table(name: str, primary: dict[str, Any], /, **others: Any) -> None:
    op.create_table(
        name,
        *(Column(column, kind, primary_key=True, autoincrement=False) for column, kind in primary.items()),
        *(Column(column, kind, nullable=column in NULLABLE) for column, kind in others.items()),
    )


def upgrade() -> None:
    by_id = {"id": Integer}
    _table(
        "t_job", by_id, kind=Text, env=Text, created=Text, settings=JSON, limits=JSON, versions=JSON,
        counters=JSON, seconds=Double,
    )  # fmt: skip
    _table("t_segments", by_id, parent_id=Integer, start=Integer, actions=LargeBinary)
    _table(
        "t_regions", by_id, area=Text, progress=Double, chosen=Integer, idle=Integer, exits=Integer,
        details=LargeBinary, safe_details=LargeBinary, left=Double, right=Double,
    )  # fmt: skip
    _table("t_looks", {"area": Text}, look=LargeBinary)
    _table(
        "t_cells", by_id, key=LargeBinary, features=Text, region_id=Integer, found_at=BigInteger,
        safe=Boolean, failures=Integer, chosen=Integer, seen=Integer, detail=Integer, **STATE,
    )  # fmt: skip
    _table("t_records", {"name": Text}, **STATE)
    _table("t_planned", {"number": Integer}, key=LargeBinary, region_id=Integer, past_deaths=Boolean, **STATE)
    _table("t_samples", {"slot": Integer}, screen=LargeBinary)
    _table(
        "t_progress", {"frames": BigInteger}, seconds=Double, cells=Integer, best_score=Double,
        rooms=Integer, level=Integer,
    )  # fmt: skip
    _table("t_demonstrations", by_id, source=Text, actions=LargeBinary, length=Integer, score=Double, seed=BigInteger)
    _table("t_failures", {"demonstration_id": Integer, "step": Integer}, episodes=Integer)
    _table("t_shortcuts", {"demonstration_id": Integer, "first": Integer}, last=Integer, actions=LargeBinary)
    _table(
        "t_curriculum", {"frames": BigInteger, "stage": Integer}, seconds=Double, demonstration_id=Integer,
        first=Integer, goal=Integer, start=Integer, success_rate=Double,
    )  # fmt: skip
    _table("t_evaluations", {"frames": BigInteger}, mean=Double, success=Double)
    _table("t_measures", {"frames": BigInteger, "name": Text}, value=Double)
    extract = "json_extract({}, '$.{}')"
    if op.get_context().dialect.name == "postgresql":
        extract = "number_in({}::text, '{}')"
        op.execute(NUMBER_IN)
        op.execute("CREATE TABLE t_commit AS SELECT ''::text AS stamp")  # see archive.postgres.session
    from_json = {name: extract.format("features", name) for name in ("level", "room", "x", "y", "keys")}
    from_json["frames"] = extract.format("counters", "frames")
    for name, definition in VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS SELECT {definition.format(**from_json)}")
