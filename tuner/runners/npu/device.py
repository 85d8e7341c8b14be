"""One NPU: its lock, and the children that run on it."""

import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from search_spaces import SOCS, FieldError, InputError, Soc, get_soc
from tuner.runners.device_lock import device_lock, npu_name
from tuner.runners.npu.child import Child, ChildError

START_TIMEOUT_S = 600.0
_LARGEST_L2_BYTES = max(soc.l2_bytes for soc in SOCS.values())


class DeviceError(InputError):
    """The host is at fault, and not a candidate, so nothing is recorded."""


@dataclass(frozen=True)
class Chip:
    """What torch_npu reports. `cube_cores` is 0 where it is too old to say."""

    name: str
    cube_cores: int
    memory_bytes: int
    cann: str
    torch_npu: str
    packages: Mapping[str, str]
    """The versions of other installed parts of a toolchain, such as PyPTO."""

    def soc(self, wanted: Soc | None = None) -> Soc:
        """Give the SoC with the cores that the device offers. It has to be the `wanted` one, if any."""
        soc = (wanted or get_soc(self.name)).limited(self.cube_cores or None)
        if reason := self.mismatch(soc):
            raise FieldError("soc", reason)
        return soc

    def mismatch(self, soc: Soc) -> str | None:
        if self.name != soc.name:
            return f"the device is an {self.name}, not an {soc.name}"
        if 0 < self.cube_cores < soc.cube_cores:
            # A kernel that waits for more cores than there are never ends.
            return f"the device offers {self.cube_cores} cube cores: pass --max-cores {self.cube_cores}"
        return None


class Device:
    def __init__(self, index: int, python: Path | None) -> None:
        found = shutil.which(python or sys.executable)
        if found is None:
            raise FieldError("python", f"{python} is not a program")
        if os.environ.get("TILEWRIGHT_TIMING", "") not in ("", "events"):
            raise InputError("TILEWRIGHT_TIMING must be `events`, or not set")
        # Not resolved: a virtual environment's python is a link to one outside it.
        self.python = Path(found).absolute()
        self.index = index

    def spawn(self, bank: Path, extra: Mapping[str, str] | None = None) -> Child:
        """Start a child whose CANN reads only `bank` and its built-in rows. An empty one gives stock."""
        # With the task queue on, a second thread launches, and its errors surface on later requests.
        settings = {"TUNE_BANK_PATH": str(bank.absolute()), "TASK_QUEUE_ENABLE": "0"}
        # A blocking launch would put the host's time between the events.
        settings |= {"ASCEND_LAUNCH_BLOCKING": "0", "ASCEND_GLOBAL_LOG_LEVEL": "3"}
        return Child(self.python, {**os.environ, **settings, **(extra or {})})

    def open(self, child: Child) -> Chip:
        try:
            return Chip(**child.ask("open", START_TIMEOUT_S, device=self.index, l2_bytes=_LARGEST_L2_BYTES))
        except ChildError as error:
            raise DeviceError(f"{self.python} cannot use NPU {self.index}: {error.line}") from None

    def locked(self) -> AbstractContextManager[None]:
        """Wait until no other process of this host measures on the device."""
        return device_lock(npu_name(self.index))
