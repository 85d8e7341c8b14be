"""The analytic model: one for all kernels, which numba compiles when it is first asked for a time."""

from tuner.cost_model.model import CostModel
from tuner.cost_model.optimum import shortlist
from tuner.cost_model.parameters import Parameters

__all__ = ["CostModel", "Parameters", "shortlist"]
