"""Processes for work that only needs the model."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

from search_spaces import Kernel, register
from search_spaces.registry import added_kernels

_Result = TypeVar("_Result")
_NICENESS = 5


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def process_pool(size: int) -> ProcessPoolExecutor:
    """Start processes that know today's kernels, leave Ctrl-C to their parent, and end when it does."""
    return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _follow_parent, (added_kernels(),))


@contextmanager
def ctrl_c_held() -> Iterator[None]:
    """A process started in the block inherits this, so Ctrl-C cannot break into its imports."""
    former = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, former)


def in_background(work: Callable[[], _Result]) -> _Result:
    """Run work in a pool's process at a low priority: where cores are short, the parent goes first."""
    os.nice(max(0, os.getpriority(os.PRIO_PROCESS, os.getppid()) + _NICENESS - os.nice(0)))
    return work()


def beside_parent(kernels: list[Kernel], work: Callable[[], _Result]) -> _Result:
    """Run work that a caller waits for, with the kernels that the parent has by now.

    A batch process never interrupts its parent, and unlike a nice one it keeps its share of a busy host.
    """
    for kernel in kernels:
        register(kernel)
    if hasattr(os, "SCHED_BATCH"):
        with suppress(OSError):  # Some sandboxes forbid it.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    return work()


async def in_own_process(work: Callable[[], _Result]) -> _Result:
    """Run work in a process that gives its memory back afterwards, and is killed if this is cancelled."""
    pool = process_pool(1)
    started = pool.submit(os.getpid)
    try:
        return await asyncio.wrap_future(pool.submit(work))
    except asyncio.CancelledError:
        started.add_done_callback(_kill)
        raise
    finally:
        pool.shutdown(wait=False)


def _kill(started: "Future[int]") -> None:
    with suppress(ProcessLookupError, BrokenExecutor):
        os.kill(started.result(), signal.SIGKILL)


def _follow_parent(kernels: list[Kernel]) -> None:
    for kernel in kernels:
        register(kernel)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
