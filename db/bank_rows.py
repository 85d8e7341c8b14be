"""Rows imported from CANN's knowledge banks. They have no timings, and their key is CANN's, not a problem."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from db.schema import metadata, upsert
from db.withdrawals import forgotten_imports
from search_spaces import Soc, Tiling

bank_rows = sa.Table(
    "bank_rows",
    metadata,
    *(sa.Column(name, sa.Text, primary_key=True) for name in ("op", "key", "soc", "knowledge")),
    sa.Column("import_key", sa.Text),
)
_COUNTS = bank_rows.c.import_key.is_(None) | bank_rows.c.import_key.not_in(forgotten_imports())


@dataclass(frozen=True)
class BankRow:
    op: str
    key: bytes
    """The packed `info_dict`."""
    knowledge: Tiling


def add(connection: sa.Connection, soc: Soc, batch: Sequence[BankRow], import_key: str | None = None) -> int:
    """Store those that are new or were forgotten, and say how many that was."""
    if not batch:
        return 0
    rows = [
        {
            "op": row.op,
            "key": row.key.hex(),
            "soc": soc.key,
            "knowledge": json.dumps(row.knowledge, sort_keys=True, separators=(",", ":")),
        }
        for row in batch
    ]
    insert = upsert(connection, bank_rows).on_conflict_do_update(
        index_elements=list(bank_rows.primary_key), set_={"import_key": import_key}, where=~_COUNTS
    )
    # PostgreSQL refuses a statement that would update one row twice.
    distinct = {tuple(row.values()): row | {"import_key": import_key} for row in rows}
    return len(connection.execute(insert.returning(bank_rows.c.op), list(distinct.values())).all())


def knowledge_for(connection: sa.Connection, soc: Soc, op: str, key: bytes) -> list[Tiling]:
    """What the banks of every SoC hold under that key, this SoC's first."""
    query = (
        sa.select(bank_rows.c.knowledge)
        .where(_COUNTS)
        .filter_by(op=op, key=key.hex())
        .order_by(bank_rows.c.soc != soc.key, bank_rows.c.soc, bank_rows.c.knowledge)
    )
    return [json.loads(text) for text in connection.scalars(query)]
