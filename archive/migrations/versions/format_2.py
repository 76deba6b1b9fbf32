"""Format 2: the transitions between places, and what the search keeps to use them. It only adds."""

from alembic import op
from sqlalchemy import INTEGER, JSON, BigInteger, Boolean, Column, LargeBinary, Text, false

revision = "2"
down_revision = "1"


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
    op.add_column(
        "t_cells", Column("lives", BigInteger().with_variant(INTEGER, "sqlite"), nullable=False, server_default="0")
    )
    op.add_column("t_cells", Column("is_expanded", Boolean, nullable=False, server_default=false()))
    op.add_column("t_planned", Column("plan", JSON, nullable=False, server_default="{}"))
