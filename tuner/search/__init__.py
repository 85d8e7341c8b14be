"""Spends a small budget of measurements where they can change the answer."""

from tuner.search.loop import Budget, Outcome, tune_problem

__all__ = ["Budget", "Outcome", "tune_problem"]
