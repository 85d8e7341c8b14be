"""Spends a small budget of measurements where they can change the answer."""

from tuner.search.budget import Budget
from tuner.search.loop import Outcome, tune_problem

__all__ = ["Budget", "Outcome", "tune_problem"]
