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
    sa.Column("kernels", sa.JSON, nullable=False, server_default="[]"),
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
    kernels: tuple[str, ...] = ()
    """The users' kernels whose files it was given, and which it can therefore measure."""

    @property
    def pools(self) -> tuple[str, ...]:
        return self.runner, *self.kernels


def now(connection: sa.Connection) -> float:
    """Give the seconds since the epoch by the database's clock, since hosts' clocks can differ."""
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
    return [Member(**{**row, "kernels": tuple(row["kernels"])}) for row in rows.mappings()]


def heard_since(connection: sa.Connection, moment: float) -> list[sa.Row[Any]]:
    query = sa.select(workers).where(workers.c.heartbeat_at > moment).order_by(workers.c.id)
    return list(connection.execute(query))


def count_gone(connection: sa.Connection) -> int:
    """Count the stopped and lost workers."""
    return connection.execute(sa.select(sa.func.count()).where(_gone(now(connection)))).scalar_one()


def remove_gone(connection: sa.Connection, silent_s: float) -> int:
    """Delete the stopped and lost workers that have been silent for so long, and say how many there were."""
    moment = now(connection)
    delete = sa.delete(workers).where(_gone(moment), workers.c.heartbeat_at <= moment - silent_s)
    return connection.execute(delete).rowcount


def _gone(moment: float) -> sa.ColumnElement[bool]:
    return workers.c.stopped | (workers.c.lost_at <= moment)


def alive_ids(connection: sa.Connection) -> list[str]:
    return [member.id for member in alive(connection)]
