"""Reads workloads of any kind into one."""

from collections.abc import Sequence

from search_spaces import Problem
from tuner.workloads.workload import Entry, Workload, WorkloadOptions


def read_workload(sources: Sequence[str], options: WorkloadOptions) -> Workload:
    """Each source is `MxNxK` or a path."""
    return Workload(tuple(Entry(Problem.from_shape(source, options.fields)) for source in sources))
