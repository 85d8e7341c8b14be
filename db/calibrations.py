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


def save(connection: sa.Connection, soc: str, form: int, parameters: dict[str, float]) -> None:
    insert = upsert(connection, calibrations).values(soc=soc, form=form, parameters=parameters)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["soc", "form"], set_={"parameters": parameters})
    )


def of_form(connection: sa.Connection, form: int) -> dict[str, dict[str, float]]:
    """By chip name."""
    return {
        row.soc: row.parameters for row in connection.execute(sa.select(calibrations).filter_by(form=form))
    }
