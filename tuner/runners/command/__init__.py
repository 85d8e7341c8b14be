"""The runner that measures a user's kernel with the user's own commands."""

from tuner.runners.command.runner import CommandRunner

__all__ = ["CommandRunner"]
