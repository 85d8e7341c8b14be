"""Runs one of a user's commands, keeps the end of its output, and leaves none of its processes behind."""

import os
import re
import selectors
import signal
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_KEPT_BYTES = 1 << 22
_SHOWN_CHARACTERS, _SHOWN_LINES = 3000, 20
_WRONG_RESULT = re.compile(rb"(?<!\w)status[ \t]*=[ \t]*wrong_result\b")
_OVERLAP_BYTES = 256
"""Is searched again with each chunk of output, since a chunk can end in the middle of a word."""
_MARK = "TILEWRIGHT_COMMAND_ID"
"""An environment variable by which a command's processes are found once they have left it."""
_POLL_S = 0.02
_EXIT_WAIT_S = 10
_GUARD = ("/bin/sh", "-c", "trap '' TERM HUP; read _; kill -9 0")
"""Leads the command's process group, and kills it once its input closes, as when Tilewright is killed."""


@dataclass(frozen=True)
class Finished:
    output: str
    """Standard output and standard error together, or the last few megabytes of them."""
    exit_status: int | None
    """None where it was stopped."""
    seconds: float
    said_wrong_result: bool
    """Whether it printed `status=wrong_result`, however much it printed after that."""

    @property
    def ending(self) -> str:
        if self.exit_status is None:
            return f"was killed after {self.seconds:.0f} s"
        if self.exit_status < 0:
            return f"was ended by signal {-self.exit_status} ({signal.strsignal(-self.exit_status)})"
        return f"exited with status {self.exit_status}"

    def report(self, what_happened: str) -> str:
        """Add the last output to a sentence. Nothing in it can steer a terminal."""
        lines = self.output.rstrip()[-_SHOWN_CHARACTERS:].expandtabs().splitlines()[-_SHOWN_LINES:]
        if not lines:
            return f"{what_happened}, with no output"
        shown = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
        return "\n".join([f"{what_happened}; its last output was:", *shown])


def execute(
    command: Sequence[str], folder: Path, timeout_s: float, cancelled: threading.Event | None = None
) -> Finished:
    """Run a command with no shell and no input. Raises `OSError` if it cannot be started."""
    started = time.monotonic()
    with _guarded(command, folder) as process, selectors.DefaultSelector() as selector:
        assert process.stdout is not None
        selector.register(process.stdout, selectors.EVENT_READ)
        output, status, is_wrong = bytearray(), None, False
        while time.monotonic() < started + timeout_s and not (cancelled and cancelled.is_set()):
            # The end of the output does not say that it has ended: a child can hold the pipe open.
            status = process.poll()
            if selector.select(_POLL_S if status is None else 0):
                chunk = os.read(process.stdout.fileno(), _KEPT_BYTES)
                output += chunk
                is_wrong |= bool(_WRONG_RESULT.search(output, len(output) - len(chunk) - _OVERLAP_BYTES))
                del output[:-_KEPT_BYTES]
                if not chunk:
                    selector.unregister(process.stdout)
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_S)
            elif status is not None:
                break
    return Finished(output.decode(errors="replace"), status, time.monotonic() - started, is_wrong)


@contextmanager
def _guarded(command: Sequence[str], folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    mark = uuid.uuid4().hex
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, _MARK: mark},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=guard.pid,
        )
        try:
            yield process
        finally:
            # Some leave the group, as under `timeout` or `setsid`.
            family = _family(process.pid, mark) if process.poll() is None else []
            for target in (-guard.pid, *family):
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(target, signal.SIGKILL)
            # A process that is stuck in the driver can outlast SIGKILL.
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_WAIT_S)
            assert process.stdout is not None
            process.stdout.close()


def _family(pid: int, mark: str) -> list[int]:
    """List a process, all below it, and the orphans that carry its mark, where the system has `/proc`."""
    parents, marked = {}, []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            parents[int(stat.parent.name)] = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            if f"{_MARK}={mark}".encode() in stat.with_name("environ").read_bytes():
                marked.append(int(stat.parent.name))
    family = [pid]
    for member in family:
        family.extend(child for child, parent in parents.items() if parent == member)
    return [*family, *marked]
