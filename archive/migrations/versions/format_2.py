"""Format 2: the transitions between places, what the search keeps to use them, returns by policy, and layouts.

It only adds.
"""

from typing import Any

from alembic import op
from sqlalchemy import INTEGER, JSON, BigInteger, Boolean, Column, Double, LargeBinary, Text, false

revision = "2"
down_revision = "1"

Integer = BigInteger().with_variant(INTEGER, "sqlite")

LAYOUTS: dict[str, Any] = {
    "seed": BigInteger,
    "found_at": BigInteger,
    "frames": BigInteger,
    "cells": Integer,
    "is_solved": Boolean,
}
LAYOUTS |= {"score": Double, "length": Integer, "actions": LargeBinary, "start": Integer}


def upgrade() -> None:
    op.create_table(
        "t_transitions",
        Column("source", Text, primary_key=True),
        Column("target", Text, primary_key=True),
        Column("actions", LargeBinary, nullable=False),
    )
    op.add_column("t_regions", Column("is_deadly", Boolean, nullable=False, server_default=false()))
    op.add_column("t_regions", Column("is_refined", Boolean, nullable=False, server_default=false()))
    op.add_column("t_regions", Column("attempts", JSON, nullable=False, server_default="{}"))
    op.add_column("t_regions", Column("key_rooms", Text, nullable=False, server_default=""))
    op.add_column("t_cells", Column("lives", Integer, nullable=False, server_default="0"))
    op.add_column("t_cells", Column("is_expanded", Boolean, nullable=False, server_default=false()))
    op.add_column("t_cells", Column("reached", Integer, nullable=False, server_default="0"))
    op.add_column("t_cells", Column("rate", Double, nullable=False, server_default="0"))
    is_sqlite = op.get_context().dialect.name == "sqlite"
    restoring = "json_extract(counters, '$.restoring')" if is_sqlite else "counters ->> 'restoring'"
    op.execute(
        f"""CREATE VIEW returns AS SELECT id AS cell, chosen AS times_chosen, reached AS times_reached, rate
        FROM t_cells WHERE chosen > 0 AND (SELECT {restoring} FROM t_job) = 'policy'"""
    )
    op.add_column("t_planned", Column("plan", JSON, nullable=False, server_default="{}"))
    op.create_table(
        "t_layouts",
        Column("id", Integer, primary_key=True, autoincrement=False),
        *(Column(name, kind, nullable=False) for name, kind in LAYOUTS.items()),
    )
    op.execute(
        """CREATE VIEW layouts AS SELECT id, seed, found_at, frames, cells, CAST(is_solved AS integer) AS solved,
        score, length, start FROM t_layouts"""
    )
