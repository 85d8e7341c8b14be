"""What callers asked for that has not been measured."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "demand",
        *(sa.Column(name, sa.Text) for name in ("soc", "problem", "kernel", "l2")),
        sa.Column("active_groups", sa.Integer, nullable=False),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("time_us", sa.Double, nullable=False),
        sa.Column("asked_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("soc", "problem", "kernel", "l2", name="pk_demand"),
    )
