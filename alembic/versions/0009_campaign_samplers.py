"""The sampler that chooses a campaign's trials."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("campaigns", sa.Column("sampler", sa.Text, nullable=False, server_default="tilewright"))
