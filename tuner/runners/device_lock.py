"""The lock that keeps two processes of a host from timing on one device at once."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def npu_name(index: int) -> str:
    """Name an NPU by its number on the host, which a process's list of visible devices can hide."""
    visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES", "").split(",")
    is_renumbered = index < len(visible) and visible[index].strip().isdecimal()
    return f"npu-{int(visible[index]) if is_renumbered else index}"


@contextmanager
def device_lock(name: str) -> Iterator[None]:
    """Wait until no other process of this host holds the device. Dying frees it."""
    # A folder, because Linux lets every user open one that another has made in /tmp.
    path = Path(tempfile.gettempdir(), f"tilewright-{name}")
    try:
        path.mkdir()
        path.chmod(0o755)
    except FileExistsError:
        pass
    with folder_lock(path):
        yield


@contextmanager
def folder_lock(path: Path) -> Iterator[None]:
    handle = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
