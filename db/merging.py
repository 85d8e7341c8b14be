"""Copies the rows of one database into another, a page at a time. Each table has a rule in `RULES`.

A rule adds only what the target lacks, so a second merge changes nothing.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any

import sqlalchemy as sa

from db import calibrations, changes, user_kernels, workloads
from db.campaigns import OPEN
from db.schema import all_tables, upsert
from db.withdrawn_fits import count_timings, withdrawn_fits
from search_spaces.soc import soc_from_key

Page = list[dict[str, Any]]
_PAGE_ROWS = 1000
_SUFFIXES = re.compile(r"(?:-[0-9]{1,2})+$")


@dataclass
class Merge:
    source: sa.Connection
    target: sa.Connection
    revision: int
    """The target's next one. `merge` takes it only if something was copied."""
    copied: dict[str, int] = field(default_factory=dict)
    """Rows that were added or changed, by table."""
    notes: list[str] = field(default_factory=list)
    campaign_ids: dict[int, int] = field(default_factory=dict)
    workload_names: dict[tuple[str, str], str] = field(default_factory=dict)
    """The target's name for each of the source's workloads that is new to it."""

    def pages(self, table: sa.Table, size: int = _PAGE_ROWS) -> Iterator[Page]:
        query = sa.select(table).order_by(*table.primary_key).execution_options(yield_per=size)
        return ([dict(row) for row in page] for page in self.source.execute(query).mappings().partitions())

    def insert(self, table: sa.Table, rows: Page, better: "Better | None" = None) -> int:
        """Add the rows and count those that did something. On a clash the target's stays, unless `better`."""
        if not rows:
            return 0
        insert = upsert(self.target, table)
        if better is None:
            statement = insert.on_conflict_do_nothing()
        else:
            new, where = insert.excluded, better(insert.excluded, table.c)
            values = {column.name: new[column.name] for column in table.c if not column.primary_key}
            key = list(table.primary_key)
            statement = insert.on_conflict_do_update(index_elements=key, set_=values, where=where)
        return self.target.execute(statement.execution_options(preserve_rowcount=True), rows).rowcount


Rule = Callable[[Merge, sa.Table], int]
Better = Callable[[Any, Any], sa.ColumnElement[bool]]
"""Says, of the columns of a new and of a stored row, when the new one replaces the other."""


def merge(source: sa.Connection, target: sa.Connection) -> Merge:
    """Copy every table by its rule. The caller then decides the answers that have new evidence."""
    changes.lock(target)
    state = Merge(source, target, changes.position(target).revision + 1)
    tables = all_tables()
    if lacking := sorted(tables.keys() - RULES.keys()):
        raise NotImplementedError(f"no rule says how to merge {', '.join(lacking)}")
    for name, rule in RULES.items():
        if copied := rule(state, tables[name]):
            state.copied[name] = copied
    if state.copied:
        changes.start_over(target)
    return state


def _not_copied(state: Merge, table: sa.Table) -> int:
    return 0


def _add(better: Better | None = None) -> Rule:
    """Make the rule for a table whose keys mean the same in every database."""

    def rule(state: Merge, table: sa.Table) -> int:
        stamp = {"revision": state.revision} if "revision" in table.c else {}
        return sum(state.insert(table, [row | stamp for row in page], better) for page in state.pages(table))

    return rule


def _user_kernels(state: Merge, table: sa.Table) -> int:
    own = user_kernels.read(state.target)
    for name, row in user_kernels.read(state.source).items():
        if own.get(name, row) != row:
            state.notes.append(f"Kernel {name} differs from the one there, which stays and judges all rows.")
    return _add()(state, table)


def _measurements(state: Merge, table: sa.Table) -> int:
    """A fingerprint says which rows are the same. They keep their order, which calibrations count by."""
    # A host or a toolchain is withdrawn up to a time, and the target may have imported the same row later.
    backdate = (
        sa.update(table)
        .where(table.c.fingerprint == sa.bindparam("same"), table.c.created_at > sa.bindparam("time"))
        .values(created_at=sa.bindparam("time"))
    )
    added = 0
    for page in state.pages(table):
        added += state.insert(table, [{name: row[name] for name in row if name != "id"} for row in page])
        if out := [
            {"same": row["fingerprint"], "time": row["created_at"]} for row in page if row["withdrawn"]
        ]:
            state.target.execute(backdate, out)
    return added


def _calibrations(state: Merge, table: sa.Table) -> int:
    """An older copy must not bring back a fit that was withdrawn with its measurements.

    A fit rests on a chip's first so many timings. Among others' timings it is taken to rest on them all.
    """
    aside = [
        (fit.soc, fit.form, calibrations.with_rows(fit.parameters, 0))
        for fit in state.target.execute(sa.select(withdrawn_fits))
    ]
    added = 0
    for row in (row for page in state.pages(table) for row in page):
        if (row["soc"], row["form"], calibrations.with_rows(row["parameters"], 0)) not in aside:
            timings = count_timings(state.target, row["soc"])
            if timings != count_timings(state.source, row["soc"]):
                row["parameters"] = calibrations.with_rows(row["parameters"], timings)
            added += state.insert(table, [row])
    return added


def _free_id(state: Merge, table: sa.Table, wanted: int) -> int:
    """Keep the id that people know a row by, unless the target has given it to another."""
    if state.target.scalar(sa.select(table.c.id).filter_by(id=wanted)) is None:
        return wanted
    return int(state.target.execute(sa.select(sa.func.max(table.c.id))).scalar_one()) + 1


def _imports(state: Merge, table: sa.Table) -> int:
    rows = (row for page in state.pages(table) for row in page)
    return sum(state.insert(table, [row | {"id": _free_id(state, table, row["id"])}]) for row in rows)


def _campaigns(state: Merge, table: sa.Table) -> int:
    """A campaign is known by the moment when it was started. Each can carry a large recording."""
    if state.target.dialect.name == "postgresql":
        state.target.exec_driver_sql("LOCK TABLE campaigns IN SHARE ROW EXCLUSIVE MODE")
    added = 0
    for [row] in state.pages(table, 1):
        same = {name: row[name] for name in ("created_at", "soc", "kernel", "l2", "name")}
        stored = state.target.execute(sa.select(*table.c["id", "cancelled"]).filter_by(**same)).first()
        if stored:
            number = stored.id
            if row["cancelled"] and not stored.cancelled:
                state.notes.append(f"Campaign {row['id']} is cancelled, but not there, where it is {number}.")
        else:
            number = _free_id(state, table, row["id"])
            added += state.insert(table, [row | {"id": number}])
            if number != row["id"]:
                state.notes.append(f"Campaign {row['id']} is campaign {number} there.")
        state.campaign_ids[row["id"]] = number
    if added and state.target.dialect.name == "postgresql":
        state.target.exec_driver_sql(
            "SELECT setval(pg_get_serial_sequence('campaigns', 'id'), max(id)) FROM campaigns"
        )
    return added


def _campaign_problems(state: Merge, table: sa.Table) -> int:
    """Jobs stay behind, so an open problem arrives as one that the target's workers have to send."""

    def moved(row: dict[str, Any]) -> dict[str, Any]:
        unsent = {"state": "queued", "job": None, "worker": None} if row["state"] in OPEN else {}
        return row | unsent | {"campaign": state.campaign_ids[row["campaign"]]}

    def is_further(new: Any, stored: Any) -> sa.ColumnElement[bool]:
        return sa.and_(new.state == "done", stored.state != "done")

    return sum(state.insert(table, list(map(moved, page)), is_further) for page in state.pages(table))


def _workloads(state: Merge, table: sa.Table) -> int:
    """A workload whose name another has in the target gets a suffix, as neither may be lost.

    It is still known under that suffix, or each copy back and forth would count its calls once more.
    """
    ours, theirs = _likenesses(state.source), _likenesses(state.target)
    renamed = Counter(like for key, like in theirs.items() if ours.get(key) != like)
    for row in (row for page in state.pages(table) for row in page):
        key = row["soc"], row["name"]
        if theirs.get(key) == ours[key]:
            continue
        if renamed[ours[key]]:
            renamed[ours[key]] -= 1
            continue
        suffixed = (f"{row['name']}-{number}" for number in count(2))
        names = chain([row["name"]], (name for name in suffixed if (row["soc"], name) not in ours))
        name = state.workload_names[key] = next(n for n in names if state.insert(table, [row | {"name": n}]))
        if name != row["name"]:
            state.notes.append(f"Workload {row['name']} differs from the one there, and is {name}.")
    return len(state.workload_names)


def _likenesses(connection: sa.Connection) -> dict[tuple[str, str], Hashable]:
    """Give what no merge changes of each workload: its chip, its name without suffixes, and its problems."""
    problems = sa.select(*workloads.workload_problems.c["problem", "calls", "observed_us", "op_type"])
    found: dict[tuple[str, str], Hashable] = {}
    for soc, name in connection.execute(sa.select(*workloads.workloads.c["soc", "name"])).all():
        rows = connection.execute(problems.filter_by(soc=soc, workload=name))
        found[soc, name] = soc, _SUFFIXES.sub("", name), frozenset(map(tuple, rows))
    return found


def _workload_problems(state: Merge, table: sa.Table) -> int:
    added = 0
    for page in state.pages(table):
        named = ((row, state.workload_names.get((row["soc"], row["workload"]))) for row in page)
        added += state.insert(table, [row | {"workload": name} for row, name in named if name])
    return added


def _usage(state: Merge, table: sa.Table) -> int:
    for key in {soc for soc, _ in state.workload_names}:
        workloads.add_up(state.target, soc_from_key(key))
    return 0


RULES: dict[str, Rule] = {
    # These describe one database and the processes on it.
    "answer_clock": _not_copied,
    "revisions": _not_copied,
    "workers": _not_copied,
    "user_kernels": _user_kernels,
    "measurements": _measurements,
    "imports": _imports,
    "import_rows": _add(),
    "withdrawals": _add(lambda new, stored: new.restored & ~stored.restored),
    "withdrawn_fits": _add(),
    "bank_rows": _add(),
    "calibrations": _calibrations,
    "toolchains": _add(),
    "toolchain_pins": _add(),
    "decision_bases": _add(),
    "answers": _add(),
    "failed_tilings": _add(),
    "demand": _add(lambda new, stored: new.calls > stored.calls),
    "run_trials": _add(),
    "campaigns": _campaigns,
    "campaign_problems": _campaign_problems,
    "workloads": _workloads,
    "workload_problems": _workload_problems,
    "usage": _usage,
}
"""By table, in the order of copying."""
