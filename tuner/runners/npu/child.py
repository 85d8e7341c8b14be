"""One process in the user's Python, which does all that touches the device."""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tilewright_client
from tilewright_client._npu.build import kill_group

_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); from on_device.serve import main; main(int(sys.argv[2]))"
)
_LAST_WORDS_BYTES = 1000
_EXIT_WAIT_S = 10
_POLL_S = 0.25


class ChildError(Exception):
    """The child is gone, with its whole process group."""

    @property
    def line(self) -> str:
        return " ".join(str(self).split())[:400]


class ChildHung(ChildError):
    pass


class ChildKilled(ChildError):
    """By SIGKILL from outside, as when the host runs out of memory."""


def link_packages(folder: Path) -> None:
    """Let another Python import the child's code from `folder`, and nothing else of this environment."""
    for package in (Path(__file__).with_name("on_device"), Path(tilewright_client.__file__).parent):
        (folder / package.name).symlink_to(package.resolve())


class Child:
    """Starting one does not wait for it, so several can import torch at once."""

    def __init__(self, python: Path, environment: Mapping[str, str]) -> None:
        with contextlib.ExitStack() as stack:
            # CANN leaves dumps and caches in the working directory.
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            link_packages(Path(folder))
            self._log = stack.enter_context(Path(folder, "log").open("a+b"))
            read_fd, write_fd = os.pipe()
            self._replies = stack.enter_context(os.fdopen(read_fd))
            with os.fdopen(write_fd, "w"):
                self._process = subprocess.Popen(
                    [python, "-c", _START, folder, str(write_fd)],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=self._log,
                    stderr=self._log,
                    cwd=folder,
                    env=environment,
                    pass_fds=[write_fd],
                    start_new_session=True,
                )
            assert self._process.stdin is not None
            self._requests = stack.enter_context(self._process.stdin)
            self._resources = stack.pop_all()

    @property
    def closed(self) -> bool:
        return self._log.closed

    def ask(self, method: str, timeout_s: float, **arguments: object) -> Any:
        """Call a method of `on_device.bench.Bench`. Any failure, Ctrl-C included, closes the child."""
        try:
            return self._exchange(json.dumps([method, arguments]), timeout_s)
        except BaseException:
            self.close()
            raise

    def log(self) -> str:
        """Give what it printed during the last request."""
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def close(self) -> None:
        if not self.closed:
            kill_group(self._process)
            # A process that is stuck in the driver can outlast SIGKILL.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_WAIT_S)
            self._resources.close()

    def _exchange(self, request: str, timeout_s: float) -> Any:
        if self._process.poll() is None:
            self._log.truncate(0)
        with contextlib.suppress(BrokenPipeError):
            self._requests.write(request.encode() + b"\n")
        if not (line := self._next_line(timeout_s)):
            raise self._death()
        reply = json.loads(line)
        if "error" in reply:
            raise ChildError(reply["error"])
        return reply["result"]

    def _next_line(self, timeout_s: float) -> str:
        """Give "" if it died. The pipe alone may not tell: a process that CANN forked can hold it open."""
        deadline = time.monotonic() + timeout_s
        with selectors.DefaultSelector() as selector:
            selector.register(self._replies, selectors.EVENT_READ)
            while not selector.select(_POLL_S):
                if self._process.poll() is not None and not selector.select(0):
                    return ""
                if time.monotonic() > deadline:
                    raise ChildHung(f"no answer in {timeout_s:.0f} s, so the process was killed")
        return self._replies.readline()

    def _death(self) -> ChildError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT_S)
        code = self._process.returncode or 0
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        kind = ChildKilled if code == -signal.SIGKILL else ChildError
        return kind(f"the process ended ({cause}) {self.log()[-_LAST_WORDS_BYTES:]}".strip())
