"""Imported bank rows as starting points for a search."""

from db import Database, bank_rows
from search_spaces import Target, Tiling
from search_spaces.kernels.cann.bank_key import info_dict, packed


def bank_tilings(db: Database, target: Target) -> list[Tiling]:
    """Give the legal tilings among imported rows with the target's bank key, those of its own SoC first.

    A key covers several shapes, so a row under it need not be legal for this one.
    """
    op = target.kernel.bank_operator
    if op is None:
        return []
    with db.read() as connection:
        rows = bank_rows.knowledge_for(connection, target.soc, op, packed(info_dict(op, target.problem)))
    names = target.kernel.knob_names
    distinct = dict.fromkeys(tuple(row[name] for name in names) for row in rows if row.keys() >= {*names})
    tilings = (dict(zip(names, values, strict=True)) for values in distinct)
    return [tiling for tiling in tilings if not target.violations(tiling)]
