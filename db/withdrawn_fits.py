"""Calibrations that were fitted to withdrawn measurements. They wait here until those are restored."""

from typing import Any

import sqlalchemy as sa

from db import calibrations
from db.measurements import COUNTS, Status, measurements
from db.schema import metadata, upsert

withdrawn_fits = sa.Table(
    "withdrawn_fits",
    metadata,
    sa.Column("soc", sa.Text, primary_key=True),
    sa.Column("form", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("parameters", sa.JSON, nullable=False),
    sa.Column("last_fingerprint", sa.Text, nullable=False),
)
_in_use = calibrations.calibrations


def _timings(soc: str) -> sa.Select[Any]:
    """A fit was made from the first `fitted_rows` of these."""
    return sa.select(measurements.c.id).where(COUNTS).filter_by(soc=soc, status=Status.OK)


def count_timings(connection: sa.Connection, soc: str) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(_timings(soc).subquery())).scalar_one()


def set_aside(connection: sa.Connection, leaving: sa.ColumnElement[bool]) -> set[str]:
    """Take the fits out of use that rest on measurements about to be withdrawn, and name their chips."""
    chips = set()
    for fit in connection.execute(sa.select(_in_use)).all():
        count = calibrations.fitted_rows(connection, fit.soc, fit.form)
        fitted = _timings(fit.soc).order_by(measurements.c.id).limit(count).correlate(None)
        rows = sa.select(measurements.c.fingerprint).where(measurements.c.id.in_(fitted))
        if connection.scalar(rows.where(leaving).limit(1)):
            last = connection.scalar(rows.order_by(measurements.c.id.desc()).limit(1))
            kept = {"parameters": fit.parameters, "last_fingerprint": last}
            insert = upsert(connection, withdrawn_fits).values(soc=fit.soc, form=fit.form, **kept)
            connection.execute(insert.on_conflict_do_update(index_elements=["soc", "form"], set_=kept))
            connection.execute(sa.delete(_in_use).filter_by(soc=fit.soc, form=fit.form))
            chips.add(fit.soc)
    return chips


def bring_back(connection: sa.Connection) -> set[str]:
    """Use again each fit whose measurements all count, unless there is a newer one, and name the chips."""
    chips = set()
    for fit in connection.execute(sa.select(withdrawn_fits)).all():
        key = {"soc": fit.soc, "form": fit.form}
        last = connection.scalar(sa.select(measurements.c.id).filter_by(fingerprint=fit.last_fingerprint))
        counted = _timings(fit.soc).where(measurements.c.id <= last).with_only_columns(sa.func.count())
        insert = upsert(connection, _in_use).values(**key, parameters=fit.parameters)
        if not connection.execute(insert.on_conflict_do_nothing().returning(_in_use.c.soc)).first():
            continue
        if connection.execute(counted).scalar_one() < calibrations.fitted_rows(connection, **key):
            connection.execute(sa.delete(_in_use).filter_by(**key))
        else:
            connection.execute(sa.delete(withdrawn_fits).filter_by(**key))
            chips.add(fit.soc)
    return chips
