"""Model parameters fitted to a user's own measurements, by chip and by the form of the model."""

from collections.abc import Mapping

import sqlalchemy as sa

from db.schema import metadata, upsert

calibrations = sa.Table(
    "calibrations",
    metadata,
    sa.Column("soc", sa.Text, primary_key=True),
    sa.Column("form", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("parameters", sa.JSON, nullable=False),
)
_ROWS, _SPREADS = "fitted_rows", "spreads"


def save(
    connection: sa.Connection,
    soc: str,
    form: int,
    parameters: dict[str, float],
    fitted_rows: int = 0,
    spreads: Mapping[str, float] | None = None,
) -> None:
    """Store a fit. `fitted_rows` counts the chip's good measurements then, and `spreads` is by kernel."""
    stored = {"parameters": {**parameters, _ROWS: fitted_rows, _SPREADS: dict(spreads or {})}}
    insert = upsert(connection, calibrations).values(soc=soc, form=form, **stored)
    connection.execute(insert.on_conflict_do_update(index_elements=["soc", "form"], set_=stored))


def fitted_rows(connection: sa.Connection, soc: str, form: int) -> int:
    """Give how many measurements the stored fit saw, or 0 where there is none."""
    stored = connection.scalar(sa.select(calibrations.c.parameters).filter_by(soc=soc, form=form))
    return int(stored.get(_ROWS, 0)) if stored else 0


def with_rows(stored: Mapping[str, object], rows: int) -> dict[str, object]:
    """Give a stored fit's `parameters` with another count of the measurements that it saw."""
    return {**stored, _ROWS: rows}


def of_form(connection: sa.Connection, form: int) -> dict[str, tuple[dict[str, float], dict[str, float]]]:
    """Give the parameters and the spreads, by chip name."""
    return {
        row.soc: (
            {name: value for name, value in row.parameters.items() if name not in (_ROWS, _SPREADS)},
            row.parameters.get(_SPREADS, {}),
        )
        for row in connection.execute(sa.select(calibrations).filter_by(form=form))
    }


def lapsed(connection: sa.Connection, form: int) -> list[str]:
    """Name the chips that were calibrated only under an earlier form of the model."""
    query = sa.select(calibrations.c.soc).group_by(calibrations.c.soc)
    return sorted(connection.scalars(query.having(sa.func.max(calibrations.c.form) < form)))
