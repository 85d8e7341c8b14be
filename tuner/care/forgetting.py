"""Forgets measurements and restores them, and says beforehand what either will change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from db import Database, answer_rows, changes, imports, withdrawals
from db.answer_rows import AnswerRow
from db.measurements import COUNTS, measurements
from search_spaces import FieldError, InputError, Target
from search_spaces.toolchain import parse_toolchain
from search_spaces.values import shown
from search_spaces.wording import counted
from tuner.answers.stored import target_of
from tuner.care.withdrawing import Followed, follow_withdrawals

_NAMED = 10


@dataclass(frozen=True)
class Selection:
    """Measurements of any of these imports, toolchains and hosts.

    `CANN 8.5.0` selects every toolchain that has that part, and a host's name all of its devices.
    """

    imports: Sequence[int] = ()
    toolchains: Sequence[str] = ()
    hosts: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.imports or self.toolchains or self.hosts)


@dataclass(frozen=True)
class AnswerChange:
    """One target's answer before and after. None means that none is stored."""

    target: Target
    before: AnswerRow | None
    after: AnswerRow | None


@dataclass(frozen=True)
class Effect:
    subjects: list[str]
    """What was selected, in words."""
    rows: Followed
    answers: list[AnswerChange]
    notes: list[str]


def forget(db: Database, selection: Selection, *, dry_run: bool = False) -> Effect:
    """Withdraw measurements. They stay in the database, and `restore` brings them back."""
    if not selection:
        raise InputError("say what to forget: --import ID, --toolchain T or --host H")
    return _apply(db, lambda connection: _withdraw(connection, selection), dry_run)


def restore(db: Database, selection: Selection, *, dry_run: bool = False) -> Effect:
    """Bring back forgotten measurements. An empty selection brings back all."""
    return _apply(db, lambda connection: _restore(connection, selection), dry_run)


_Words = tuple[list[str], list[str]]
"""What was selected, and notes."""


def _apply(db: Database, change: Callable[[sa.Connection], _Words], dry_run: bool) -> Effect:
    """Make the change. A dry run does so too and rolls back, so what it says is what would happen."""
    with db.write() as connection:
        changes.lock(connection)
        before = _answers(connection)
        subjects, notes = change(connection)
        rows = follow_withdrawals(connection)
        after = _answers(connection)
        if dry_run:
            connection.rollback()
    changed = [
        AnswerChange(target_of(row), before.get(key), after.get(key))
        for key, row in sorted((before | after).items())
        if _served(before.get(key)) != _served(after.get(key))
    ]
    return Effect(subjects, rows, changed, notes)


def _served(row: AnswerRow | None) -> tuple[object, ...] | None:
    """Give what a user would call the answer, without its note and its provenance."""
    return row and (row.tiling, row.source, row.stale, row.time_us)


def _answers(connection: sa.Connection) -> dict[tuple[str, ...], AnswerRow]:
    return {(row.soc, row.problem, row.kernel, row.l2): row for row in answer_rows.since(connection, -1)}


def _withdraw(connection: sa.Connection, selection: Selection) -> _Words:
    subjects, notes = [], []
    chosen = [imports.find(connection, number) for number in dict.fromkeys(selection.imports)]
    for each in chosen:
        if each.forgotten:
            notes.append(f"Import {each.id} is forgotten already.")
        else:
            withdrawals.add(connection, "import", each.key)
            subjects.append(_import_text(each))
    for each in chosen:
        for other, rows in imports.sharing_rows(connection, each.key).items():
            count = counted(rows, "bank row" if each.kind == "bank" else "measurement")
            notes.append(f"Import {other} also holds {count} of import {each.id}, which it keeps in use.")
    for kind, wanted in _by_name(selection):
        stored = list(connection.scalars(sa.select(measurements.c[kind]).where(COUNTS).distinct()))
        for value in _matching(kind, wanted, stored, "no measurement in use is from"):
            withdrawals.add(connection, kind, value)
            subjects.append(f"{kind} {value}")
    return subjects, notes


def _restore(connection: sa.Connection, selection: Selection) -> _Words:
    standing = withdrawals.standing(connection)
    chosen = set() if selection else {(row.kind, row.value) for row in standing}
    for each in (imports.find(connection, number) for number in selection.imports):
        if not each.forgotten:
            raise FieldError("import", f"import {each.id} is not forgotten")
        chosen.add(("import", each.key))
    for kind, wanted in _by_name(selection):
        stored = [row.value for row in standing if row.kind == kind]
        chosen |= {(kind, value) for value in _matching(kind, wanted, stored, "nothing is forgotten of")}
    withdrawals.restore(connection, [row.key for row in standing if (row.kind, row.value) in chosen])
    names = {("import", each.key): _import_text(each) for each in imports.listed(connection)}
    text = {(row.kind, row.value): f"{row.kind} {row.value}" for row in standing}
    left = [names.get(key, words) for key, words in text.items() if key not in chosen]
    subjects = [names.get(key, words) for key, words in text.items() if key in chosen]
    return subjects, [f"Still forgotten: {'; '.join(left)}."] if left else []


def _import_text(each: imports.Import) -> str:
    size = f", {counted(each.rows, 'bank row')}" if each.kind == "bank" else ""
    return f"import {each.id} ({each.path or 'from an earlier release'}{size})"


def _by_name(selection: Selection) -> list[tuple[Literal["toolchain", "host"], str]]:
    return [
        *(("toolchain", text) for text in selection.toolchains),
        *(("host", name) for name in selection.hosts),
    ]


def _matching(kind: str, wanted: str, stored: Sequence[str], complaint: str) -> list[str]:
    """Give the stored hosts or toolchains that the user means, or name the ones that there are."""
    known = sorted(set(filter(None, stored)))
    if kind == "host":
        found = [host for host in known if wanted.strip() in (host, host.rpartition(":")[0] or host)]
    else:
        parts = set(parse_toolchain(wanted))
        found = [text for text in known if parts and parts <= set(parse_toolchain(text))]
    if not found:
        others = f"; there are {', '.join(map(shown, known[:_NAMED]))}" if known else ""
        raise FieldError(kind, f"{complaint} {shown(wanted)}{others}")
    return found
