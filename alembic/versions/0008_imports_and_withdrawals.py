"""A record of each import, measurements that were taken back, and the workers that a campaign lost."""

import hashlib
import re

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_FROM_A_FILE = re.compile(r"[0-9a-f]{32}-[0-9]+")
_GAP_S = 0.4
"""A file's rows were read within milliseconds of each other, and the next command took longer to start."""


def upgrade() -> None:
    op.add_column(
        "measurements", sa.Column("withdrawn", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("bank_rows", sa.Column("import_key", sa.Text))
    op.add_column("campaign_problems", sa.Column("lost_worker", sa.Text))
    op.add_column("workers", sa.Column("kernels", sa.JSON, nullable=False, server_default="[]"))
    imports = op.create_table(
        "imports",
        sa.Column("id", sa.Integer, autoincrement=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("key", "path", "kind")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("rows", "added")),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_imports"),
        sa.UniqueConstraint("key", name="uq_imports_key"),
    )
    import_rows = op.create_table(
        "import_rows",
        *(sa.Column(name, sa.Text) for name in ("fingerprint", "import_key")),
        sa.PrimaryKeyConstraint("fingerprint", "import_key", name="pk_import_rows"),
    )
    op.create_table(
        "withdrawals",
        sa.Column("key", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("kind", "value")),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("through", "created_at")),
        sa.Column("restored", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_withdrawals"),
    )
    op.create_table(
        "withdrawn_fits",
        sa.Column("soc", sa.Text),
        sa.Column("form", sa.Integer, autoincrement=False),
        sa.Column("parameters", sa.JSON, nullable=False),
        sa.Column("last_fingerprint", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("soc", "form", name="pk_withdrawn_fits"),
    )
    _infer_imports(imports, import_rows)


def _infer_imports(imports: sa.Table, import_rows: sa.Table) -> None:
    """Imports had no record, but a fingerprint shows that a row came from a file, and its time which one."""
    connection = op.get_bind()
    query = "SELECT fingerprint, created_at FROM measurements ORDER BY created_at, id"
    files: list[tuple[float, list[str]]] = []
    previous = float("-inf")
    for fingerprint, created_at in connection.execute(sa.text(query)):
        if _FROM_A_FILE.fullmatch(fingerprint):
            if created_at - previous > _GAP_S:
                files.append((created_at, []))
            files[-1][1].append(fingerprint)
            previous = created_at
    for number, (created_at, fingerprints) in enumerate(files, 1):
        key = hashlib.sha256(" ".join(sorted(fingerprints)).encode()).hexdigest()[:24] + "-1"
        counts = dict.fromkeys(("rows", "added"), len(fingerprints))
        record = {"id": number, "key": key, "path": "", "kind": "measurements", "created_at": created_at}
        connection.execute(imports.insert(), record | counts)
        connection.execute(
            import_rows.insert(), [{"fingerprint": each, "import_key": key} for each in fingerprints]
        )
