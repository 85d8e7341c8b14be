"""Workers and their heartbeats."""

import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from db.schema import metadata, upsert

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("host", "runner", "toolchain")),
    sa.Column("soc", sa.Text),
    sa.Column("device", sa.Integer),
    *(sa.Column(name, sa.Double, nullable=False) for name in ("heartbeat_at", "lost_at")),
    sa.Column("stopped", sa.Boolean, nullable=False),
)


@dataclass(frozen=True)
class Member:
    """One worker process. With no `soc` it serves any."""

    id: str
    host: str
    runner: str
    soc: str | None
    device: int | None
    toolchain: str


def now(connection: sa.Connection) -> float:
    """Seconds since the epoch by the database's clock, since the clocks of a fleet's hosts can differ."""
    if connection.dialect.name == "sqlite":
        return time.time()
    return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())


def beat(connection: sa.Connection, member: Member, lost_after_s: float, *, stopped: bool = False) -> None:
    moment = now(connection)
    pulse = {"heartbeat_at": moment, "lost_at": moment + lost_after_s, "stopped": stopped}
    insert = upsert(connection, workers).values(**vars(member), **pulse)
    connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=pulse))


def alive(connection: sa.Connection) -> list[Member]:
    query = sa.select(*(workers.c[name] for name in Member.__dataclass_fields__))
    rows = connection.execute(query.where(~workers.c.stopped, workers.c.lost_at > now(connection)))
    return [Member(*row) for row in rows]


def heard_since(connection: sa.Connection, moment: float) -> list[sa.Row[Any]]:
    query = sa.select(workers).where(workers.c.heartbeat_at > moment).order_by(workers.c.id)
    return list(connection.execute(query))
