"""Tilings that failed on a device, read without the rest of their measurements."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from db.measurements import Status, measurements


class Failure(NamedTuple):
    """The chip's name, the problem's key, and the tiling as JSON."""

    soc: str
    kernel: str
    problem: str
    tiling: str


_FAILURES = sa.select(
    measurements.c.soc, measurements.c.kernel, measurements.c.problem, sa.cast(measurements.c.tiling, sa.Text)
).where(measurements.c.status != Status.OK, measurements.c.tiling.is_not(None))


def last_id(connection: sa.Connection) -> int:
    """Of any measurement."""
    return connection.scalar(sa.select(sa.func.max(measurements.c.id))) or 0


def read(connection: sa.Connection, after_id: int = 0, **equal: str) -> Iterator[Failure]:
    """Narrowed by columns such as `soc` and `problem`."""
    query = _FAILURES.where(measurements.c.id > after_id).filter_by(**equal)
    return map(Failure._make, connection.execute(query))
