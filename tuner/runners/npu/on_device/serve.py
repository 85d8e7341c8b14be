"""The child's loop: a line of JSON in on standard input, a line of JSON out on a pipe of its own.

Standard output belongs to CANN's log.
"""

from __future__ import annotations

import ctypes
import json
import os
import queue
import signal
import sys
import threading


def main(reply_fd: int) -> None:
    # systemd signals all of a service's processes. The measurement in hand must not look like a crash.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    with os.fdopen(reply_fd, "w", buffering=1) as replies:
        os.set_inheritable(reply_fd, False)
        try:
            from .bench import Bench

            bench = Bench()
            while True:
                method, arguments = json.loads(requests.get())
                result = getattr(bench, method)(**arguments)
                # The parent reads the log as soon as it has the reply.
                sys.stdout.flush()
                ctypes.CDLL(None).fflush(None)
                print(json.dumps({"result": result}), file=replies)
        except Exception as error:
            # After a device error the context refuses all work, so the process serves no more.
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=replies)


def _listen(requests: queue.SimpleQueue[str]) -> None:
    """The input ends when the parent does, however it died. A hung kernel must not outlive it."""
    with os.fdopen(os.dup(0)) as lines:
        for line in lines:
            requests.put(line)
    os.killpg(0, signal.SIGKILL)
