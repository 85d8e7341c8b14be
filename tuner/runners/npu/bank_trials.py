"""Trials of bank rows. CANN reads a bank once, so each bank needs fresh processes.

Only the debug log shows that a row was used, and writing it slows the host. So one process proves the hit,
and a quiet one with the same bank gives the time.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from db import Status
from search_spaces import Target, Tiling
from search_spaces.kernels.cann.bank_key import bank_path, bank_row, row_line
from tuner.runners.npu.device import Device
from tuner.runners.npu.session import VENDOR, Result, Session

_DEBUG_LOG = {
    "ASCEND_GLOBAL_LOG_LEVEL": "0",
    "ASCEND_LOG_PRINT_TO_STDOUT": "1",
    "ASCEND_SLOG_PRINT_TO_STDOUT": "1",
}
_HITS = ("Found in custom repo", "Get tiling from repo success")
_SETBACKS = {
    "Found in builtin repo": "CANN took a built-in row instead",
    "but the tilingEnable is invalid": "CANN found the row and refused its tilingEnable",
}


def refusal(target: Target) -> str | None:
    if target.soc.cube_cores != target.soc.chip_cores:
        return "CANN's operators are measured only on all cores"
    if target.problem.dtype == "int4":
        return "the device path has no int4 operands"
    return None


def why_not_applied(log: str) -> str | None:
    """From CANN's debug log of one call."""
    for line, reason in _SETBACKS.items():
        if line in log:
            return reason
    if any(line in log for line in _HITS):
        return None
    if "start get tiling from repo" in log:
        return "CANN looked in the bank under another key"
    return "CANN's log shows no bank query: the call went to another operator or template"


@dataclass(frozen=True)
class BankSessions:
    logged: Session
    quiet: Session

    def trial(self, target: Target, best_us: float | None = None) -> Result:
        checked = self.logged.check(target, VENDOR)
        if checked.status in (Status.CRASH, Status.TIMEOUT):
            return checked
        if reason := why_not_applied(self.logged.log()):
            return Result(Status.NOT_APPLIED, detail=reason)
        return self.quiet.trial(target, VENDOR, best_us) if checked.status == Status.OK else checked


@contextmanager
def sessions_with(device: Device, bank: Path) -> Iterator[BankSessions]:
    with (
        closing(Session(device, bank, _DEBUG_LOG)) as logged,
        closing(Session(device, bank)) as quiet,
    ):
        yield BankSessions(logged, quiet)


def row_trial(device: Device, target: Target, tiling: Tiling, best_us: float | None) -> Result:
    op = target.bank_operator
    with tempfile.TemporaryDirectory() as bank:
        path = Path(bank, bank_path(target.soc, op))
        path.parent.mkdir(parents=True)
        path.write_text(row_line(bank_row(op, target.problem, tiling)) + "\n")
        with sessions_with(device, Path(bank)) as sessions:
            return sessions.trial(target, best_us)
