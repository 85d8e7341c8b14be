"""Answers, measurements, usage and calibrations."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    clock = op.create_table(
        "answer_clock",
        sa.Column("id", sa.Integer, autoincrement=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_answer_clock"),
    )
    op.bulk_insert(clock, [{"id": 1, "revision": 0}])
    op.create_table(
        "answers",
        *(sa.Column(name, sa.Text) for name in ("soc", "problem", "kernel", "l2")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("m", "n", "k", "active_groups")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("dtype", "source", "model", "toolchain")),
        sa.Column("tiling", sa.JSON),
        sa.Column("stale", sa.Boolean, nullable=False),
        sa.Column("time_us", sa.Double, nullable=False),
        sa.Column("stock_us", sa.Double),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("soc", "problem", "kernel", "l2", name="pk_answers"),
    )
    op.create_index("ix_answers_revision", "answers", ["revision"])
    op.create_index("ix_answers_soc_source_kernel", "answers", ["soc", "source", "kernel"])
    op.create_table(
        "measurements",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite")),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("fingerprint", "soc", "problem", "kernel", "status", "detail", "origin", "host")
        ),
        sa.Column("toolchain", sa.Text, nullable=False),
        sa.Column("active_groups", sa.Integer, nullable=False),
        sa.Column("tiling", sa.JSON),
        sa.Column("l2", sa.Text),
        sa.Column("time_us", sa.Double),
        sa.Column("samples_us", sa.JSON, nullable=False),
        sa.Column("extra", sa.JSON, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_measurements"),
        sa.UniqueConstraint("fingerprint", name="uq_measurements_fingerprint"),
    )
    op.create_index("ix_measurements_soc_problem_kernel", "measurements", ["soc", "problem", "kernel"])
    op.create_table(
        "usage",
        sa.Column("soc", sa.Text),
        sa.Column("problem", sa.Text),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("observed_us", sa.Double),
        sa.Column("op_type", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("soc", "problem", name="pk_usage"),
    )
    op.create_table(
        "calibrations",
        sa.Column("soc", sa.Text),
        sa.Column("form", sa.Integer, autoincrement=False),
        sa.Column("parameters", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("soc", "form", name="pk_calibrations"),
    )
