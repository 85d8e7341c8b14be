"""The best known tiling for each target."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import sqlalchemy as sa

from db import changes
from db.schema import NullableJson, metadata, upsert
from search_spaces import KERNELS, Problem, Soc, Target, Tiling
from search_spaces.soc import soc_from_key

Source = Literal["measured", "neighbour", "model", "range", "fallback"]
TIERS = ("measured", "stale", "neighbour", "model", "range", "fallback")
NO_TIME = math.inf
"""The time of an answer that was not measured, for a kernel that has no model. It is null in public."""

answers = sa.Table(
    "answers",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("soc", "problem", "kernel", "l2")),
    *(sa.Column(name, sa.Integer, nullable=False) for name in ("m", "n", "k", "active_groups")),
    *(sa.Column(name, sa.Text, nullable=False) for name in ("dtype", "source", "model", "toolchain")),
    sa.Column("tiling", NullableJson),
    sa.Column("stale", sa.Boolean, nullable=False),
    sa.Column("time_us", sa.Double, nullable=False),
    *(sa.Column(name, sa.Double) for name in ("stock_us", "low_us", "high_us")),
    sa.Column("note", sa.Text, nullable=False, server_default=""),
    sa.Column("revision", sa.BigInteger, nullable=False, index=True),
    sa.Index(None, "soc", "source", "kernel"),
)


def known_kernel() -> sa.ColumnElement[bool]:
    """Select the kernels of this process. Another process, or a later release, can store others."""
    return answers.c.kernel.in_(list(KERNELS))


@dataclass(frozen=True)
class Answer:
    """`time_us` and `stock_us` are both measured, or both predicted. No tiling means: keep the vendor's."""

    target: Target
    tiling: Tiling | None
    source: Source
    time_us: float
    stock_us: float | None
    stale: bool = False
    model: str = ""
    """The version of the model behind a predicted time."""
    toolchain: str = ""
    """The toolchain behind a measured time, where it is known."""
    note: str = ""
    """What the user should know of how it was chosen."""
    low_us: float | None = None
    high_us: float | None = None
    """The 80% interval of a predicted time."""

    @property
    def tier(self) -> str:
        return "stale" if self.stale else self.source

    @property
    def rank(self) -> tuple[int, float, str]:
        """A family's answer is the least of its kernels' by this."""
        return TIERS.index(self.tier), self.time_us, self.target.kernel.name

    def to_json(self, *, native: bool = False) -> dict[str, Any]:
        """The public form, as `lookup --json` and the service give it."""
        t = self.target
        form: dict[str, Any] = {
            "soc": t.soc.name,
            "kernel": t.kernel.name,
            "problem": t.problem.to_fields(),
            "tiling": self.tiling,
            "l2": t.l2,
            "source": self.source,
            "stale": self.stale,
            "time_us": None if self.time_us == NO_TIME else round(self.time_us, 3),
            "stock_us": self.stock_us and round(self.stock_us, 3),
        }
        if self.low_us and self.high_us:
            form |= {"low_us": round(self.low_us, 3), "high_us": round(self.high_us, 3)}
        if self.note:
            form["note"] = self.note
        if t.soc.key != t.soc.name:
            form["max_cores"] = t.soc.cube_cores
        if native:
            form["native"] = self.tiling and t.kernel.native(t.problem, t.soc, self.tiling)
        return form


class _HoldsProblem(Protocol):
    @property
    def problem(self) -> str: ...
    @property
    def active_groups(self) -> int: ...


def problem_of(row: _HoldsProblem) -> Problem:
    problem = Problem.from_key(row.problem)
    return replace(problem, active_groups=row.active_groups) if row.active_groups else problem


def from_row(row: sa.Row[Any]) -> Answer:
    target = Target(soc_from_key(row.soc), KERNELS[row.kernel], problem_of(row), row.l2)
    return Answer(
        target,
        row.tiling,
        row.source,
        row.time_us,
        row.stock_us,
        row.stale,
        row.model,
        row.toolchain,
        row.note,
        row.low_us,
        row.high_us,
    )


def save(connection: sa.Connection, batch: Sequence[Answer], *, over_measured: bool = False) -> None:
    """Store the answers. A prediction leaves a measured answer in place, unless `over_measured`."""
    if not batch:
        return
    revision = changes.next_revision(connection)
    rows = {answer.target: _to_row(answer, revision) for answer in batch}
    insert = upsert(connection, answers)
    outranks = (insert.excluded.source == "measured") | (answers.c.source != "measured")
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=list(answers.primary_key),
            set_={
                column.name: insert.excluded[column.name] for column in answers.c if not column.primary_key
            },
            where=None if over_measured else outranks,
        ),
        list(rows.values()),
    )


def _to_row(answer: Answer, revision: int) -> dict[str, Any]:
    t = answer.target
    return {
        **_key(t),
        "revision": revision,
        **{name: getattr(t.problem, name) for name in ("m", "n", "k", "active_groups", "dtype")},
        **{name: value for name, value in vars(answer).items() if name != "target"},
    }


def _key(target: Target) -> dict[str, str]:
    return {
        "soc": target.soc.key,
        "problem": target.problem.key,
        "kernel": target.kernel.name,
        "l2": target.l2,
    }


def delete(connection: sa.Connection, target: Target) -> None:
    connection.execute(sa.delete(answers).filter_by(**_key(target)))
    changes.start_over(connection)


def get(connection: sa.Connection, target: Target) -> Answer | None:
    row = connection.execute(sa.select(answers).filter_by(**_key(target))).first()
    return None if row is None else from_row(row)


def of_soc(connection: sa.Connection, soc: Soc, **equal: object) -> Iterator[Answer]:
    """A SoC's answers in key order, narrowed by columns such as `kernel`, `l2` and `source`."""
    query = sa.select(answers).where(known_kernel()).filter_by(soc=soc.key, **equal)
    return map(from_row, connection.execute(query.order_by(*answers.primary_key)))
