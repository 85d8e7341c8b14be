"""Stores several files, and the answers that follow from them, in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection

from db import Database, Measurement, answers, bank_rows, changes, imports
from db.bank_rows import BankRow
from search_spaces import InputError, Soc, Target
from search_spaces.wording import counted, problem_text
from tuner.answers import record
from tuner.answers.decide import PASSED_OVER
from tuner.care.withdrawing import follow_withdrawals
from tuner.formats import mstuner
from tuner.formats.bank_files import named_soc, read_bank
from tuner.formats.measurement_csv import HEADER, read_sheet
from tuner.formats.sheets import open_sheet

Kind = Literal["measurements", "mstuner", "bank"]


@dataclass(frozen=True)
class Imported:
    path: Path
    kind: Kind
    rows: int
    """Measurements, or bank rows."""
    added: int
    """Those that the database did not have, or had forgotten with an earlier import."""
    notes: tuple[str, ...]
    id: int | None
    """What `db forget --import` takes. A file that was imported before gets none."""


@dataclass(frozen=True)
class _Content:
    path: Path
    kind: Kind
    results: list[Measurement] = field(default_factory=list)
    bank: tuple[Soc, list[BankRow]] | None = None
    notes: tuple[str, ...] = ()


def import_files(db: Database, paths: Sequence[Path], soc: Soc | None = None) -> list[Imported]:
    """Store the files. If any is broken, nothing is stored. `soc` serves those that do not name their own."""
    contents = [_read(path, soc) for path in paths]
    with db.write() as connection:
        changes.lock(connection)
        stored = [_store(connection, content) for content in contents]
        return [
            replace(report, notes=report.notes + _passed_over(connection, content.results))
            for report, content in zip(stored, contents, strict=True)
        ]


def _store(connection: Connection, content: _Content) -> Imported:
    """Store a file's rows, and record it as the import that holds them.

    Importing a forgotten file again, as after correcting it, brings back the rows that it still has.
    What was forgotten with its host or toolchain stays so.
    """
    if content.bank:
        soc, batch = content.bank
        rows, contents = len(batch), bank_rows.fingerprints(soc, batch)
    else:
        rows, contents = len(content.results), {m.fingerprint for m in content.results}
    key, known = imports.new_key(connection, contents), imports.known(connection, list(contents))
    if content.bank:
        added = bank_rows.add(connection, soc, batch, key)
    else:
        added = record(connection, content.results) + len(known.forgotten)
    held, number = contents - known.from_devices, None
    # A corrected file that only lacks the bad rows adds nothing, but has to keep the good ones in use.
    if added or (held and not imports.is_repeated(connection, contents)):
        # A name that is not UTF-8 reaches Python as surrogates, which no database stores.
        path = str(content.path.absolute()).encode(errors="replace").decode()
        number = imports.add(connection, key, path, content.kind, rows, added)
        imports.link(connection, key, held)
    notes = list(content.notes)
    if known.forgotten:
        follow_withdrawals(connection)
        notes.append(f"brought back {counted(len(known.forgotten), 'measurement')} of a forgotten import")
    if known.withdrawn:
        count = counted(len(known.withdrawn), "measurement")
        notes.append(f"left {count} withdrawn with a host or a toolchain: see `tilewright db restore`")
    return Imported(content.path, content.kind, rows, added, tuple(notes), number)


def _passed_over(connection: Connection, results: Sequence[Measurement]) -> tuple[str, ...]:
    """Say where these timings did not become the answer, because the model's best is far ahead."""
    targets = dict.fromkeys(Target(m.soc, m.kernel, m.problem, m.l2 or "cold") for m in results if m.time_us)
    found = filter(None, (answers.get(connection, target) for target in targets))
    return tuple(
        f"{problem_text(a.target.problem)}: {a.note}" for a in found if a.note.startswith(PASSED_OVER)
    )


def _read(path: Path, soc: Soc | None) -> _Content:
    if path.suffix.lower() in (".json", ".jsonl"):
        rows = [row for _, row in read_bank(path)]
        return _Content(path, "bank", bank=(_required(named_soc(path) or soc, path), rows))
    sheet = open_sheet(
        path,
        lambda keys: keys >= HEADER or keys >= mstuner.HEADER,
        "soc, kernel, m, n and k, nor msTuner's; a CANN bank's name ends in .json",
    )
    kind: Kind = "measurements" if sheet.positions.keys() >= HEADER else "mstuner"
    if kind == "measurements":
        results, notes = read_sheet(sheet)
    else:
        results, notes = mstuner.read_mstuner(sheet, _required(soc, path))
    own_notes = (note.removeprefix(f"{sheet.name}: ") for note in notes)
    return _Content(path, kind, results, notes=(*_illegal(results), *own_notes))


def _required(soc: Soc | None, path: Path) -> Soc:
    if soc is None:
        raise InputError(f"{path} does not say which chip it is from: give --soc")
    return soc


def _illegal(results: Sequence[Measurement]) -> tuple[str, ...]:
    broken = [m.kernel.violations(m.problem, m.soc, m.tiling) for m in results if m.tiling]
    rules = ", ".join(sorted({name for violations in broken for name in violations}))
    if not rules:
        return ()
    return (
        f"{sum(map(bool, broken))} tilings break rules ({rules}): they are stored, but are never answers",
    )
