"""Builds a user's kernel into a cache, which threads and processes share."""

import hashlib
import json
import os
import shutil
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from search_spaces.kernels.user.measure import Command, Measure, filled
from tuner.runners.command.execution import Finished, execute
from tuner.runners.device_lock import folder_lock

_CODE = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cce", ".asc", ".h", ".hpp", ".py", ".sh", ".mk", ".cmake")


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
        inputs = _program_version(asked[0], measure.folder), _named_code(asked, measure.folder)
        key = json.dumps([sources, str(measure.folder), asked, *inputs])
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


def _program_version(program: str, folder: Path) -> object:
    """Give something that changes when the compiler is upgraded, or another one comes first on PATH."""
    found = shutil.which(str(folder / program) if "/" in program else program)
    return found and [found, Path(found).stat().st_mtime_ns]


def _named_code(command: Command, folder: Path) -> list[str]:
    """Digest the code files that a command names, so that an edit rebuilds even if `sources` omits them."""
    digests = []
    for word in command:
        if word.endswith(_CODE):
            with suppress(OSError):  # Not every such word is a file.
                digests.append(hashlib.sha256((folder / word).read_bytes()).hexdigest())
    return digests
