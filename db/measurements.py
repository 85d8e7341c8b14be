"""Results from devices, failures included. Rows are never removed, and a withdrawn one is not read.

Rows of a kernel or a chip that only a later release knows are kept, and not read.
"""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from db import toolchains
from db.answers import problem_of
from db.schema import NullableJson, RowId, metadata, upsert
from search_spaces import KERNELS, L2, SOCS, Kernel, Problem, Soc, Target, Tiling

measurements = sa.Table(
    "measurements",
    metadata,
    sa.Column("id", RowId, primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False, unique=True),
    *(
        sa.Column(name, sa.Text, nullable=False)
        for name in ("soc", "problem", "kernel", "status", "detail", "origin", "host", "toolchain")
    ),
    sa.Column("active_groups", sa.Integer, nullable=False),
    sa.Column("max_cores", sa.Integer),
    sa.Column("method", sa.Text, nullable=False, server_default=""),
    sa.Column("tiling", NullableJson),
    sa.Column("l2", sa.Text),
    sa.Column("time_us", sa.Double),
    sa.Column("samples_us", sa.JSON, nullable=False),
    sa.Column("extra", sa.JSON, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("withdrawn", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index(None, "soc", "problem", "kernel"),
)
COUNTS = ~measurements.c.withdrawn
"""Every query for evidence needs this condition."""


class Status(StrEnum):
    OK = "ok"
    COMPILE_ERROR = "compile_error"
    WRONG_RESULT = "wrong_result"
    CRASH = "crash"
    TIMEOUT = "timeout"
    NOT_APPLIED = "not_applied"
    """CANN ran the problem without the bank row, so there is no timing of the tiling."""


@dataclass(frozen=True)
class Measurement:
    """No tiling means CANN's own. Only an `OK` one has a time. An `l2` of None is unknown.

    `soc` carries the core limit that it was taken under.
    """

    soc: Soc
    kernel: Kernel
    problem: Problem
    tiling: Tiling | None
    l2: L2 | None
    time_us: float | None
    status: Status = Status.OK
    samples_us: tuple[float, ...] = ()
    detail: str = ""
    origin: str = ""
    host: str = ""
    toolchain: str = ""
    extra: Mapping[str, str] = field(default_factory=dict)
    """The columns of an imported row that mean nothing to Tilewright."""
    fingerprint: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Equal for two writes of the same result, of which only the first is kept."""
    created_at: float = field(default_factory=time.time)
    method: str = ""
    """How it was timed, where that is known. Times compare only within one method."""


def add(connection: sa.Connection, batch: Sequence[Measurement]) -> int:
    """Store those that are new, and say how many that was. `tuner.answers.record` also decides answers."""
    if not batch:
        return 0
    insert = upsert(connection, measurements).on_conflict_do_nothing(index_elements=["fingerprint"])
    insert_new = insert.returning(measurements.c.soc, measurements.c.kernel, measurements.c.toolchain)
    new = [
        (soc, kernel, text) for soc, kernel, text in connection.execute(insert_new, list(map(_to_row, batch)))
    ]
    # Only of the new rows: one that is stored already may be withdrawn, and its toolchain with it.
    toolchains.add(connection, new)
    return len(new)


def _to_row(m: Measurement) -> dict[str, Any]:
    return vars(m) | {
        "soc": m.soc.name,
        "max_cores": None if m.soc.key == m.soc.name else m.soc.cube_cores,
        "kernel": m.kernel.name,
        "problem": m.problem.key,
        "active_groups": m.problem.active_groups,
        "extra": dict(m.extra),
        # PostgreSQL's text holds no NUL, and a compiler's output can.
        "detail": m.detail.replace("\0", ""),
    }


def from_row(row: sa.Row[Any]) -> Measurement:
    plain = ("tiling", "l2", "time_us", "detail", "origin", "host", "toolchain", "extra", "fingerprint")
    return Measurement(
        SOCS[row.soc].limited(row.max_cores),
        KERNELS[row.kernel],
        problem_of(row),
        status=Status(row.status),
        samples_us=tuple(row.samples_us),
        created_at=row.created_at,
        method=row.method,
        **{name: getattr(row, name) for name in plain},
    )


def of_soc(connection: sa.Connection, soc: Soc, **equal: object) -> Iterator[Measurement]:
    """A chip's measurements, oldest first, narrowed by columns such as `kernel` and `status`."""
    query = sa.select(measurements).where(COUNTS).filter_by(soc=soc.name, **equal)
    rows = connection.execute(query.order_by(measurements.c.id))
    return (from_row(row) for row in rows if row.kernel in KERNELS)


def of_target(connection: sa.Connection, target: Target) -> list[Measurement]:
    """Those under the target's L2 policy or an unknown one, oldest first."""
    rows = of_soc(connection, target.soc, problem=target.problem.key, kernel=target.kernel.name)
    return [row for row in rows if row.l2 in (target.l2, None)]


def measured_socs(connection: sa.Connection) -> list[Soc]:
    query = sa.select(measurements.c.soc).where(COUNTS).distinct().order_by(measurements.c.soc)
    return [SOCS[name] for name in connection.scalars(query) if name in SOCS]


def measured_problems(connection: sa.Connection, soc: Soc, kernel: Kernel) -> list[str]:
    """Give the keys of the problems that the kernel has any result for, be it a withdrawn one."""
    query = sa.select(measurements.c.problem).distinct().filter_by(soc=soc.name, kernel=kernel.name)
    return sorted(connection.scalars(query))
