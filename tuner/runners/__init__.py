"""What gives times for tilings."""

from tuner.runners.base import Runner
from tuner.runners.choice import RunnerOptions, open_runner

__all__ = ["Runner", "RunnerOptions", "open_runner"]
