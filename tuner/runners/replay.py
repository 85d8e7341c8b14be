"""Recorded timings, played back as if a device gave them."""

from pathlib import Path

from tuner.runners.model import ModelRunner


class ReplayRunner(ModelRunner):
    def __init__(self, path: Path) -> None:
        self.path = path
