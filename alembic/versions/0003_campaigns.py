"""Campaigns, their problems, and workers."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "campaigns",
        sa.Column("id", sa.Integer),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "soc", "kernel", "l2")),
        *(sa.Column(name, sa.Text) for name in ("asked_runner", "runner", "pool", "recording_name")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("budget", "seed")),
        *(sa.Column(name, sa.Double) for name in ("wall_time_s", "started_at")),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("cancelled", sa.Boolean, nullable=False),
        sa.Column("skipped", sa.JSON, nullable=False),
        sa.Column("recording", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id", name="pk_campaigns"),
    )
    op.create_table(
        "campaign_problems",
        *(sa.Column(name, sa.Integer, autoincrement=False) for name in ("campaign", "position")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("problem", "op_type", "state", "reason")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("active_groups", "attempts", "trials")),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("measured", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("job", "worker")),
        *(sa.Column(name, sa.Double) for name in ("observed_us", "finished_at")),
        sa.PrimaryKeyConstraint("campaign", "position", name="pk_campaign_problems"),
        sa.ForeignKeyConstraint(["campaign"], ["campaigns.id"], name="fk_campaign_problems_campaign"),
    )
    op.create_index("ix_campaign_problems_job", "campaign_problems", ["job"])
    op.create_index("ix_campaign_problems_state_campaign", "campaign_problems", ["state", "campaign"])
    op.create_table(
        "workers",
        sa.Column("id", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("host", "runner", "toolchain")),
        sa.Column("soc", sa.Text),
        sa.Column("device", sa.Integer),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("heartbeat_at", "lost_at")),
        sa.Column("stopped", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
    )
