"""Which fit of the model each chip uses."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlalchemy import Connection

from db import Database, calibrations
from search_spaces import Soc
from tuner.cost_model.model import FORM, CostModel
from tuner.cost_model.parameters import BOUNDS, Parameters

_SHIPPED = CostModel()


@dataclass(frozen=True)
class Models:
    """The model for each chip: the user's calibration where there is one, else the shipped fit."""

    calibrated: Mapping[str, CostModel] = field(default_factory=dict)

    @classmethod
    def load(cls, db: Database) -> "Models":
        with db.read() as connection:
            return cls.read(connection)

    @classmethod
    def read(cls, connection: Connection) -> "Models":
        fits = calibrations.of_form(connection, FORM)
        return cls(
            {
                soc: CostModel(Parameters(**values), spreads)
                for soc, (values, spreads) in fits.items()
                if values.keys() == BOUNDS.keys()
            }
        )

    def for_soc(self, soc: Soc) -> CostModel:
        return self.calibrated.get(soc.name, _SHIPPED)


def lapsed_notes(db: Database) -> dict[str, str]:
    """Give, by chip name, a note for each calibration that an upgrade of the model has ended."""
    with db.read() as connection:
        return {
            soc: f"{soc} was calibrated for an earlier model, so the shipped fit is in use: "
            "run `tilewright calibrate` again"
            for soc in calibrations.lapsed(connection, FORM)
        }
