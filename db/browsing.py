"""Answers with their usage, and recent measurements, as the dashboard reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from db import answers as answer_rows
from db import measurements as measurement_rows
from db.answers import Answer, answers, known_kernel
from db.campaigns import campaigns
from db.measurements import COUNTS, Measurement, Status, measurements
from db.usage import Usage, usage
from search_spaces import KERNELS, Problem, Soc

Key = tuple[str, str, str, str]
"""Of an answer: SoC, problem, kernel and L2 policy."""

_WITH_USAGE = answers.outerjoin(
    usage, (usage.c.soc == answers.c.soc) & (usage.c.problem == answers.c.problem)
)
_CALLS = sa.func.coalesce(usage.c.calls, Usage().calls).label("calls")
_USED_ANSWERS = sa.select(answers, _CALLS, usage.c.observed_us, usage.c.op_type).select_from(_WITH_USAGE)


@dataclass(frozen=True)
class UsedAnswer:
    answer: Answer
    usage: Usage

    @property
    def total_us(self) -> float:
        return self.usage.calls * self.answer.time_us

    @property
    def share_of_peak(self) -> float:
        target = self.answer.target
        return target.soc.peak_us(target.problem) / self.answer.time_us


def _used(row: sa.Row[Any]) -> UsedAnswer:
    return UsedAnswer(answer_rows.from_row(row), Usage(row.calls, row.observed_us, row.op_type or ""))


def changed_since(connection: sa.Connection, revision: int) -> Iterator[Sequence[Any]]:
    """Give them in batches. A write of a problem's usage counts as a change of its answers."""
    key = answers.c["soc", "problem", "kernel", "l2"]
    facts = answers.c["m", "n", "k", "active_groups", "tiling", "source", "stale", "time_us", "stock_us"]
    query = sa.select(*key, *facts, _CALLS, answers.c.model).select_from(_WITH_USAGE)
    query = query.where(answers.c.revision > revision)
    return connection.execute(query.execution_options(yield_per=2000)).partitions()


def with_keys(connection: sa.Connection, keys: Sequence[Key]) -> dict[Key, UsedAnswer]:
    """Leave out any that has been deleted since its key was read."""
    # SQLite scans the whole table for an IN of row values, and uses the key for an IN on each column.
    socs, problems = {key[0] for key in keys}, {key[1] for key in keys}
    rows = connection.execute(_USED_ANSWERS.where(answers.c.soc.in_(socs), answers.c.problem.in_(problems)))
    found = {(row.soc, row.problem, row.kernel, row.l2): row for row in rows}
    return {key: _used(found[key]) for key in keys if key in found}


def of_problem(connection: sa.Connection, soc: Soc, problem: Problem, l2: str) -> list[UsedAnswer]:
    """One for each kernel, best first."""
    asked = answers.c.soc == soc.key, answers.c.problem == problem.key, answers.c.l2 == l2
    query = _USED_ANSWERS.where(*asked, known_kernel())
    return sorted(map(_used, connection.execute(query)), key=lambda used: used.answer.rank)


def count_campaigns(connection: sa.Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(campaigns)).scalar_one()


def kernels_tried(connection: sa.Connection, soc: Soc, problem: Problem) -> list[str]:
    query = sa.select(measurements.c.kernel).where(COUNTS).filter_by(soc=soc.name, problem=problem.key)
    return sorted(KERNELS.keys() & connection.scalars(query.distinct()))


def latest_timings(connection: sa.Connection, limit: int) -> list[Measurement]:
    """Measurements that have a tiling and a time, newest first."""
    query = sa.select(measurements).where(
        COUNTS,
        measurements.c.status == Status.OK,
        measurements.c.tiling.is_not(None),
        measurements.c.kernel.in_(list(KERNELS)),
    )
    rows = connection.execute(query.order_by(measurements.c.id.desc()).limit(limit))
    return [measurement_rows.from_row(row) for row in rows]
