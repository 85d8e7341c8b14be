"""The trials that each search has spent, so that a resumed one keeps to its budget.

Measurements cannot say so themselves: a replayed row is stored just as an imported one is.
"""

import sqlalchemy as sa

from db.schema import metadata, upsert

run_trials = sa.Table(
    "run_trials", metadata, *(sa.Column(name, sa.Text, primary_key=True) for name in ("run", "trial"))
)


def add(connection: sa.Connection, run: str, trial: str) -> None:
    connection.execute(upsert(connection, run_trials).values(run=run, trial=trial).on_conflict_do_nothing())


def count(connection: sa.Connection, run: str) -> int:
    return connection.execute(sa.select(sa.func.count()).where(run_trials.c.run == run)).scalar_one()
