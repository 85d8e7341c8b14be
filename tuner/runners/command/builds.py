"""Builds a user's kernel into a cache, which threads and processes share."""

import hashlib
import json
import os
import shutil
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from search_spaces.kernels.user.measure import Command, Measure, filled
from tuner.runners.command.execution import Finished, execute
from tuner.runners.device_lock import folder_lock


@dataclass(frozen=True)
class Build:
    """Tilings whose build commands come out the same share one."""

    measure: Measure
    command: Command
    folder: Path

    @classmethod
    def of(cls, measure: Measure, sources: str, values: Mapping[str, object]) -> "Build":
        """`sources` is the digest of the sources, and `values` fill the placeholders."""
        asked = filled(measure.build, {**values, "out": ""})
        key = json.dumps([sources, str(measure.folder), asked, _program_version(asked[0])])
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilewright", "builds")
        folder = cache.absolute() / hashlib.sha256(key.encode()).hexdigest()[:32]
        return cls(measure, filled(measure.build, {**values, "out": folder / "work" / "out"}), folder)

    @property
    def out(self) -> Path:
        """What `{out}` stands for. It has a folder to itself, so `{out}.so` works too."""
        return self.folder / "work" / "out"

    def make(self, cancelled: threading.Event) -> Finished | None:
        """Build it unless that was done before. Give the command's result only if it failed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        done, work = self.folder / "done", self.out.parent
        with folder_lock(self.folder):
            if done.exists() and work.exists():
                return None
            done.unlink(missing_ok=True)
            shutil.rmtree(work, ignore_errors=True)
            work.mkdir()
            finished = execute(self.command, self.measure.folder, self.measure.build_timeout_s, cancelled)
            if finished.exit_status != 0:
                return finished
            done.touch()
        return None


def _program_version(program: str) -> object:
    """Give something that changes when the compiler is upgraded, or another one comes first on PATH."""
    found = shutil.which(program)
    return found and [found, Path(found).stat().st_mtime_ns]
