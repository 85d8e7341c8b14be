"""Answers from the model alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from db import Answer, Database, calibrations
from search_spaces import Soc, Target
from tuner import stored
from tuner.cost_model import CostModel, Parameters, best_tiling
from tuner.cost_model.model import FORM

_SHIPPED = CostModel()


@dataclass(frozen=True)
class Models:
    """The model for each chip: the user's calibration where there is one, else the shipped fit."""

    calibrated: Mapping[str, CostModel] = field(default_factory=dict)

    @classmethod
    def load(cls, db: Database) -> "Models":
        with db.read() as connection:
            fits = calibrations.of_form(connection, FORM)
        return cls({soc: CostModel(Parameters(**values)) for soc, values in fits.items()})

    def for_soc(self, soc: Soc) -> CostModel:
        return self.calibrated.get(soc.name, _SHIPPED)


def predicted_answer(model: CostModel, target: Target) -> Answer:
    tiling, time_us = best_tiling(model, target)
    return Answer(target, tiling, "model", time_us, predicted_stock_us(model, target), model=model.version)


def predicted_stock_us(model: CostModel, target: Target) -> float | None:
    stock = target.stock()
    return None if stock is None or target.violations(stock) else model.predict_one(target, stock)


def is_current(answer: Answer, model: CostModel) -> bool:
    return stored.is_current(answer, model.version)
