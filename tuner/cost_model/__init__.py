"""The analytic model: one for all kernels, in numpy over whole tables of candidates."""

from tuner.cost_model.model import CostModel
from tuner.cost_model.optimum import shortlist
from tuner.cost_model.parameters import Parameters

__all__ = ["CostModel", "Parameters", "shortlist"]
