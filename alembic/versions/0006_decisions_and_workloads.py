"""What deciding an answer rests on, a log of revisions, and named workloads."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("answers", sa.Column("note", sa.Text, nullable=False, server_default=""))
    for name in ("low_us", "high_us"):
        op.add_column("answers", sa.Column(name, sa.Double))
    op.add_column("measurements", sa.Column("max_cores", sa.Integer))
    op.add_column("measurements", sa.Column("method", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "revisions",
        sa.Column("revision", sa.BigInteger, autoincrement=False),
        sa.Column("nonce", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("revision", name="pk_revisions"),
    )
    op.execute("INSERT INTO revisions SELECT revision, '' FROM answer_clock")
    op.create_table(
        "failed_tilings",
        *(sa.Column(name, sa.Text) for name in ("soc", "kernel", "problem")),
        sa.Column("tilings", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("soc", "kernel", "problem", name="pk_failed_tilings"),
    )
    op.create_index("ix_failed_tilings_revision", "failed_tilings", ["revision"])
    _add_toolchains()
    _add_workloads()
    _infer_core_limits()


def _add_toolchains() -> None:
    """No kernel has a basis yet, so the first program that opens the database decides its answers again."""
    op.create_table(
        "toolchains",
        *(sa.Column(name, sa.Text) for name in ("soc", "kernel", "toolchain")),
        sa.PrimaryKeyConstraint("soc", "kernel", "toolchain", name="pk_toolchains"),
    )
    op.execute("INSERT INTO toolchains SELECT DISTINCT soc, kernel, toolchain FROM measurements")
    op.create_table(
        "toolchain_pins",
        sa.Column("soc", sa.Text),
        sa.Column("toolchain", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("soc", name="pk_toolchain_pins"),
    )
    op.create_table(
        "decision_bases",
        *(sa.Column(name, sa.Text) for name in ("soc", "kernel")),
        sa.Column("basis", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("soc", "kernel", name="pk_decision_bases"),
    )


def _add_workloads() -> None:
    op.create_table(
        "workloads",
        *(sa.Column(name, sa.Text) for name in ("soc", "name")),
        sa.Column("source", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("soc", "name", name="pk_workloads"),
    )
    op.create_table(
        "workload_problems",
        *(sa.Column(name, sa.Text) for name in ("soc", "workload", "problem")),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("observed_us", sa.Double),
        sa.Column("op_type", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("soc", "workload", "problem", name="pk_workload_problems"),
    )
    op.execute("INSERT INTO workloads SELECT DISTINCT soc, 'earlier', '' FROM usage")
    op.execute(
        "INSERT INTO workload_problems SELECT soc, 'earlier', problem, calls, observed_us, op_type FROM usage"
    )


def _infer_core_limits() -> None:
    """Measurements did not record their core limit, but the answers that came of them did."""
    connection = op.get_bind()
    limits: dict[tuple[str, str, str], list[int]] = {}
    measured = "SELECT soc, kernel, problem FROM answers WHERE source = 'measured'"
    for key, kernel, problem in connection.execute(sa.text(measured)):
        soc, _, cores = key.partition("/")
        limits.setdefault((soc, kernel, problem), []).append(int(cores or 0))
    update = (
        "UPDATE measurements SET max_cores = :n WHERE soc = :soc AND kernel = :kernel AND problem = :problem"
    )
    for (soc, kernel, problem), counts in limits.items():
        if all(counts):
            values = {"n": max(counts), "soc": soc, "kernel": kernel, "problem": problem}
            connection.execute(sa.text(update), values)
