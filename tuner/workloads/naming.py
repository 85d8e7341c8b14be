"""What a workload is called when it is stored."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection

from db import workloads
from db.workloads import WorkloadName
from search_spaces import Soc
from search_spaces.problem import is_shape
from tuner.workloads.workload import Workload

_DEFAULT_LENGTH = 100


def name_of_sources(sources: Sequence[str], name: str | None = None) -> WorkloadName | None:
    """Take the user's name, or else the first file's or folder's. Bare shapes belong to no workload."""
    if name:
        return WorkloadName(name)
    paths = [Path(source).resolve() for source in sources if not is_shape(source)]
    return _default(paths[0].name, sorted(map(str, paths))) if paths else None


def name_of_content(file_name: str, workload: Workload) -> WorkloadName:
    """Name an upload. It has no path, so only the same problems and calls replace it."""
    return _default(file_name, [(entry.problem.key, entry.usage) for entry in workload.entries])


def _default(name: str, source: object) -> WorkloadName:
    printable = "".join(filter(workloads.is_printable, name)).strip()[:_DEFAULT_LENGTH]
    return WorkloadName(printable or "workload", hashlib.sha256(ascii(source).encode()).hexdigest())


def store_workload(connection: Connection, soc: Soc, name: WorkloadName, workload: Workload) -> str:
    """Store its calls and profiled times, and give the name that it got."""
    return workloads.save(connection, soc, name, {entry.problem: entry.usage for entry in workload.entries})
