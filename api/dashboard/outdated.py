"""Tells the predictions of an earlier model or calibration, which stay stored until they are made again."""

import numpy as np

from api.dashboard.view import Selection
from db import Answer
from search_spaces.soc import soc_from_key
from tuner.answers.stored import is_current
from tuner.cost_model.calibrated import Models

NOTE = "Outdated: predicted by an earlier model or calibration."


def is_outdated(models: Models, answer: Answer) -> bool:
    return not is_current(answer, models.for_soc(answer.target.soc).version)


def count_outdated(models: Models, selection: Selection) -> int:
    """Count them in a whole view, as its totals and its roofline hold more than one page's rows."""
    current = selection.measured.copy()
    for key in selection.table.socs:
        version = models.for_soc(soc_from_key(key)).version
        current |= selection.equal("soc", key) & selection.equal("model", version)
    return int(np.count_nonzero(~current))
