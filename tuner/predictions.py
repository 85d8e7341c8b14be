"""Answers from the model alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from db import Answer, Database, answers, calibrations
from search_spaces import Soc, Target
from tuner.cost_model import CostModel, Parameters, best_tiling
from tuner.cost_model.model import FORM

_SHIPPED = CostModel()
_BATCH = 64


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
    """False for a prediction of an older model or fit, which has to be made again."""
    return answer.source == "measured" or answer.model == model.version


def refresh_predictions(db: Database, soc: Soc) -> int:
    """Make the chip's outdated predictions again, under every core limit, and say how many there were."""
    model = Models.load(db).for_soc(soc)
    with db.read() as connection:
        outdated = [
            answer.target
            for cores in range(1, soc.cube_cores + 1)
            for answer in answers.of_soc(connection, soc.limited(cores), source="model")
            if not is_current(answer, model)
        ]
    for start in range(0, len(outdated), _BATCH):
        fresh = [predicted_answer(model, target) for target in outdated[start : start + _BATCH]]
        with db.write() as connection:
            answers.save(connection, fresh)
    return len(outdated)
