"""Rows imported from CANN's knowledge banks."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "bank_rows",
        *(sa.Column(name, sa.Text) for name in ("op", "key", "soc", "knowledge")),
        sa.PrimaryKeyConstraint("op", "key", "soc", "knowledge", name="pk_bank_rows"),
    )
