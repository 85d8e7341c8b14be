"""Processes for work that only needs the model."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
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
