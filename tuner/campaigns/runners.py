"""A worker's runners: its own, and those that campaigns bring."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import Row

from db import Database, campaigns
from db.answers import problem_of
from search_spaces import Target
from search_spaces.soc import soc_from_key
from tuner.answers.user_kernels import load_kernels
from tuner.runners import Runner
from tuner.runners.model import ModelRunner
from tuner.runners.replay import ReplayRunner
from tuner.workloads import planned_targets

_RECORDINGS_KEPT = 4


class Runners:
    def __init__(self, db: Database, own: Runner, by_kernel: Mapping[str, Runner] | None = None) -> None:
        """`by_kernel` has a runner for each kernel whose file this worker was given."""
        self._db, self._own, self._by_kernel = db, own, dict(by_kernel or {})
        self._recordings: dict[int, Runner] = {}

    def runner_for(self, campaign: Row[Any]) -> Runner:
        """Give the runner that the campaign names. Its pool guarantees that this worker has it."""
        with self._db.read() as connection:
            load_kernels(connection)
        if (name := campaign.runner) in self._by_kernel:
            runner = self._by_kernel[name] = self._by_kernel[name].renewed()
            return runner
        if campaign.recording_name is not None:
            return self._recordings.get(campaign.id) or self._load(campaign)
        return ModelRunner() if campaign.runner == "model" else self._own

    def _load(self, campaign: Row[Any]) -> Runner:
        if len(self._recordings) == _RECORDINGS_KEPT:
            self._recordings.pop(min(self._recordings)).close()
        with self._db.read() as connection:
            content = campaigns.recording(connection, campaign.id)
        with TemporaryDirectory(prefix="tilewright-") as folder:
            # The file's name is the origin of its measurements.
            path = Path(folder, Path(campaign.recording_name).name)
            path.write_bytes(content)
            runner = self._recordings[campaign.id] = ReplayRunner(path)
        return runner


def targets_of(campaign: Row[Any], problem: Row[Any]) -> list[Target]:
    return planned_targets(
        soc_from_key(campaign.soc), campaign.kernel or None, problem_of(problem), campaign.l2
    )


def needs_device(runner: Runner, targets: list[Target]) -> bool:
    return any(runner.refusal(target) is None for target in targets)
