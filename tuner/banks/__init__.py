"""CANN's knowledge banks: their files, and what imported rows are good for."""

from tuner.banks.guesses import first_guesses

__all__ = ["first_guesses"]
