"""Named sets of problems, with their calls and profiled times. The `usage` table holds their totals."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

import sqlalchemy as sa

from db import changes, usage
from db.answers import answers
from db.schema import metadata, upsert
from db.usage import Usage
from search_spaces import FieldError, Problem, Soc
from search_spaces.values import shown

MAX_NAME = 200

workloads = sa.Table(
    "workloads",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("soc", "name")),
    sa.Column("source", sa.Text, nullable=False),
)
workload_problems = sa.Table(
    "workload_problems",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("soc", "workload", "problem")),
    sa.Column("calls", sa.BigInteger, nullable=False),
    sa.Column("observed_us", sa.Double),
    sa.Column("op_type", sa.Text, nullable=False),
)
_own = workload_problems.c


@dataclass(frozen=True)
class WorkloadName:
    """With no `source` the user chose the name, and it replaces its namesake.

    Otherwise the name is only a default: the same source is replaced, and a taken name gets a suffix.
    """

    name: str
    source: str = ""

    def __post_init__(self) -> None:
        if not self.name.strip() or len(self.name) > MAX_NAME or not is_printable(self.name):
            raise FieldError("name", f"must be from 1 to {MAX_NAME} printable characters")


def is_printable(name: str) -> bool:
    """Say whether a name can be shown. Python counts the full-width space of Chinese text as unprintable."""
    return name.replace("\u3000", " ").isprintable()


@dataclass(frozen=True)
class StoredWorkload:
    name: str
    soc: str
    problems: int
    calls: int


def save(connection: sa.Connection, soc: Soc, wanted: WorkloadName, used: Mapping[Problem, Usage]) -> str:
    """Store or replace a workload, and give the name that it got."""
    changes.lock(connection)
    name = _free_name(connection, soc, wanted)
    insert = upsert(connection, workloads).values(soc=soc.key, name=name, source=wanted.source)
    connection.execute(insert.on_conflict_do_nothing())
    _mark_changed(connection, soc, name)
    connection.execute(sa.delete(workload_problems).filter_by(soc=soc.key, workload=name))
    if rows := [{"problem": problem.key, **vars(use)} for problem, use in used.items()]:
        connection.execute(sa.insert(workload_problems).values(soc=soc.key, workload=name), rows)
    _mark_changed(connection, soc, name)
    add_up(connection, soc)
    return name


def remove(connection: sa.Connection, soc: Soc, name: str) -> None:
    """Take a workload's calls out of the totals. Its problems keep their answers."""
    changes.lock(connection)
    _require(connection, [soc.key], name)
    _mark_changed(connection, soc, name)
    connection.execute(sa.delete(workload_problems).filter_by(soc=soc.key, workload=name))
    connection.execute(sa.delete(workloads).filter_by(soc=soc.key, name=name))
    add_up(connection, soc)


def _free_name(connection: sa.Connection, soc: Soc, wanted: WorkloadName) -> str:
    if not wanted.source:
        return wanted.name
    sources: dict[str, str] = {
        row.name: row.source for row in connection.execute(sa.select(workloads).filter_by(soc=soc.key))
    }
    if same := [name for name, source in sources.items() if source == wanted.source]:
        return same[0]
    names = (wanted.name if number == 1 else f"{wanted.name}-{number}" for number in count(1))
    return next(name for name in names if name not in sources)


def _mark_changed(connection: sa.Connection, soc: Soc, name: str) -> None:
    """Whoever follows the answers' revisions then sees the new calls too."""
    held = sa.select(_own.problem).filter_by(soc=soc.key, workload=name)
    update = sa.update(answers).where(answers.c.soc == soc.key, answers.c.problem.in_(held))
    connection.execute(update.values(revision=changes.next_revision(connection)))


def add_up(connection: sa.Connection, soc: Soc) -> None:
    """Write the SoC's totals. Where profiles differ on a problem's time, it is their mean over the calls."""
    time_us, profiled = _own.observed_us, _own.observed_us.is_not(None)
    mean_us = sa.func.sum(_own.calls * time_us) / sa.cast(sa.func.sum(_own.calls).filter(profiled), sa.Double)
    observed_us = sa.case((sa.func.min(time_us) < sa.func.max(time_us), mean_us), else_=sa.func.min(time_us))
    totals = sa.select(
        _own.soc, _own.problem, sa.func.sum(_own.calls), observed_us, sa.func.max(_own.op_type)
    )
    totals = totals.filter_by(soc=soc.key).group_by(_own.soc, _own.problem)
    connection.execute(sa.delete(usage.usage).filter_by(soc=soc.key))
    connection.execute(sa.insert(usage.usage).from_select(list(usage.usage.c), totals))


def listed(connection: sa.Connection) -> list[StoredWorkload]:
    query = sa.select(_own.workload, _own.soc, sa.func.count(), sa.func.sum(_own.calls))
    rows = connection.execute(query.group_by(_own.workload, _own.soc))
    return [StoredWorkload(name, soc, problems, int(calls)) for name, soc, problems, calls in sorted(rows)]


def usage_in(connection: sa.Connection, soc: Soc, name: str | None) -> dict[str, Usage]:
    """Give one workload's calls by problem key, or with no name the totals.

    Under a core limit, the whole chip's workload stands in where the limit has none of that name.
    """
    if name is None:
        return usage.of_soc(connection, soc)
    key = _require(connection, [soc.key, soc.name], name)
    rows = connection.execute(sa.select(workload_problems).filter_by(soc=key, workload=name))
    return {row.problem: Usage(row.calls, row.observed_us, row.op_type) for row in rows}


def _require(connection: sa.Connection, soc_keys: list[str], name: str) -> str:
    """Give the first of these SoCs that has the workload."""
    stored = {(row.soc, row.name) for row in connection.execute(sa.select(workloads))}
    for key in soc_keys:
        if (key, name) in stored:
            return key
    raise FieldError("workload", f"{soc_keys[0]} has none named {shown(name)}: see `tilewright workloads`")
