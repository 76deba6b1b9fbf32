"""Format 3: an evaluation need not have a share of successes, as some tasks define no success."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double

revision = "3"
down_revision = "2"


def upgrade() -> None:
    if op.get_context().dialect.name == "postgresql":
        op.alter_column("t_evaluations", "success", nullable=True)
        return
    # SQLite cannot alter a column, and it refuses to rename a table while a view lacks its own.
    op.execute("CREATE TABLE t_old_evaluations AS SELECT * FROM t_evaluations")
    op.drop_table("t_evaluations")
    op.create_table(
        "t_evaluations",
        Column("frames", BigInteger, primary_key=True, autoincrement=False),
        Column("mean", Double, nullable=False),
        Column("success", Double),
    )
    op.execute("INSERT INTO t_evaluations SELECT * FROM t_old_evaluations")
    op.drop_table("t_old_evaluations")
