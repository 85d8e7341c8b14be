"""Where problems come from: shapes, lists, profiles and model configurations."""

from tuner.workloads.reading import read_workload
from tuner.workloads.workload import Entry, Skipped, Workload, WorkloadOptions

__all__ = ["Entry", "Skipped", "Workload", "WorkloadOptions", "read_workload"]
