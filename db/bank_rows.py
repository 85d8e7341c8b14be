"""Rows imported from CANN's knowledge banks. They have no timings, and their key is CANN's, not a problem."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from db.imports import is_held
from db.schema import metadata, upsert
from db.withdrawals import forgotten_imports
from search_spaces import Soc, Tiling

bank_rows = sa.Table(
    "bank_rows",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("op", "key", "soc", "knowledge")),
    sa.Column("import_key", sa.Text),
)
_own = bank_rows.c
_FINGERPRINT = _own.op + " " + _own.key + " " + _own.soc + " " + _own.knowledge
_COUNTS = _own.import_key.is_(None) | _own.import_key.not_in(forgotten_imports()) | is_held(_FINGERPRINT)
"""A row counts while the import that brought it, or any other that holds it, is in use."""


@dataclass(frozen=True)
class BankRow:
    op: str
    key: bytes
    """The packed `info_dict`."""
    knowledge: Tiling


def add(connection: sa.Connection, soc: Soc, batch: Sequence[BankRow], import_key: str | None = None) -> int:
    """Store those that are new, and say how many were new or forgotten.

    The forgotten ones count again once the caller links their `fingerprints` to an import.
    """
    if not batch:
        return 0
    insert = upsert(connection, bank_rows).on_conflict_do_nothing()
    rows = [_to_row(soc, row) | {"import_key": import_key} for row in batch]
    forgotten = set(connection.scalars(sa.select(_FINGERPRINT).where(~_COUNTS)))
    added = len(connection.execute(insert.returning(bank_rows.c.op), rows).all())
    return added + len(forgotten & fingerprints(soc, batch))


def fingerprints(soc: Soc, batch: Sequence[BankRow]) -> set[str]:
    """Give the names by which imports hold these rows."""
    return {" ".join(_to_row(soc, row).values()) for row in batch}


def _to_row(soc: Soc, row: BankRow) -> dict[str, str]:
    knowledge = json.dumps(row.knowledge, sort_keys=True, separators=(",", ":"))
    return {"op": row.op, "key": row.key.hex(), "soc": soc.key, "knowledge": knowledge}


def knowledge_for(connection: sa.Connection, soc: Soc, op: str, key: bytes) -> list[Tiling]:
    """What the banks of every SoC hold under that key, this SoC's first."""
    query = (
        sa.select(bank_rows.c.knowledge)
        .where(_COUNTS)
        .filter_by(op=op, key=key.hex())
        .order_by(bank_rows.c.soc != soc.key, bank_rows.c.soc, bank_rows.c.knowledge)
    )
    return [json.loads(text) for text in connection.scalars(query)]
