"""What users asked to forget. Whether a measurement is withdrawn follows from these records alone."""

import time
import uuid
from collections.abc import Collection
from typing import Any, Literal

import sqlalchemy as sa

from db.measurements import measurements
from db.schema import metadata

Kind = Literal["import", "toolchain", "host"]

withdrawals = sa.Table(
    "withdrawals",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    # The value is an import's key, a toolchain or a host.
    *(sa.Column(name, sa.Text, nullable=False) for name in ("kind", "value")),
    # What a host or a toolchain measures after `through` counts again.
    *(sa.Column(name, sa.Double, nullable=False) for name in ("through", "created_at")),
    sa.Column("restored", sa.Boolean, nullable=False),
)


def add(connection: sa.Connection, kind: Kind, value: str) -> None:
    """Withdraw an import, or all that a host or a toolchain has measured so far."""
    through = 0.0
    if kind != "import":
        # By the rows' own times, since the clocks of a fleet's hosts can differ.
        latest = sa.select(sa.func.max(measurements.c.created_at)).where(measurements.c[kind] == value)
        through = connection.execute(latest).scalar_one()
    record = {"kind": kind, "value": value, "through": through, "created_at": time.time()}
    connection.execute(sa.insert(withdrawals).values(key=uuid.uuid4().hex, restored=False, **record))


def standing(connection: sa.Connection) -> list[sa.Row[Any]]:
    """Give those that were not restored, oldest first."""
    query = sa.select(withdrawals).where(~withdrawals.c.restored).order_by(withdrawals.c.created_at)
    return list(connection.execute(query))


def restore(connection: sa.Connection, keys: Collection[str]) -> None:
    """End these withdrawals. Their records stay, so a merge with an older copy does not renew them."""
    connection.execute(sa.update(withdrawals).where(withdrawals.c.key.in_(keys)).values(restored=True))


def forgotten_imports() -> sa.Select[Any]:
    """Select the keys of the imports that are withdrawn."""
    return sa.select(withdrawals.c.value).where(withdrawals.c.kind == "import", ~withdrawals.c.restored)


def by_host_or_toolchain() -> sa.ColumnElement[bool]:
    """Select the measurements that were withdrawn with their host or their toolchain."""
    w, m = withdrawals.c, measurements.c
    named = ((w.kind == "host") & (w.value == m.host)) | ((w.kind == "toolchain") & (w.value == m.toolchain))
    return sa.exists().where(named, ~w.restored, m.created_at <= w.through)
