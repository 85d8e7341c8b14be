"""Users' own kernels."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "user_kernels",
        sa.Column("name", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("definition", "sources")),
        sa.PrimaryKeyConstraint("name", name="pk_user_kernels"),
    )
