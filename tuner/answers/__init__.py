"""The one way to an answer: every writer goes through `decide`, and every reader through `resolve`."""

from tuner.answers.recording import open_database, read_database, record
from tuner.answers.resolve import Resolver, lookup

__all__ = ["Resolver", "lookup", "open_database", "read_database", "record"]
