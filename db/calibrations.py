"""Model parameters fitted to a user's own measurements, by chip and by the form of the model."""

import sqlalchemy as sa

from db.schema import metadata, upsert

calibrations = sa.Table(
    "calibrations",
    metadata,
    sa.Column("soc", sa.Text, primary_key=True),
    sa.Column("form", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("parameters", sa.JSON, nullable=False),
)
_ROWS = "fitted_rows"


def save(
    connection: sa.Connection, soc: str, form: int, parameters: dict[str, float], fitted_rows: int = 0
) -> None:
    """`fitted_rows` is how many good measurements the chip had. They stay its oldest, as none is removed."""
    stored = {"parameters": parameters | {_ROWS: fitted_rows}}
    insert = upsert(connection, calibrations).values(soc=soc, form=form, **stored)
    connection.execute(insert.on_conflict_do_update(index_elements=["soc", "form"], set_=stored))


def fitted_rows(connection: sa.Connection, soc: str, form: int) -> int:
    """0 where no fit is stored."""
    stored = connection.scalar(sa.select(calibrations.c.parameters).filter_by(soc=soc, form=form))
    return int(stored.get(_ROWS, 0)) if stored else 0


def of_form(connection: sa.Connection, form: int) -> dict[str, dict[str, float]]:
    """The parameters, by chip name."""
    return {
        row.soc: {name: value for name, value in row.parameters.items() if name != _ROWS}
        for row in connection.execute(sa.select(calibrations).filter_by(form=form))
    }
