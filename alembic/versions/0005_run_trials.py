"""The trials that each search has spent."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "run_trials",
        sa.Column("run", sa.Text),
        sa.Column("trial", sa.Text),
        sa.PrimaryKeyConstraint("run", "trial", name="pk_run_trials"),
    )
