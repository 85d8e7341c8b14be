"""Where problems come from: shapes, lists, profiles and model configurations."""

from tuner.workloads.planning import Job, Plan, plan, planned_targets
from tuner.workloads.reading import MAX_UPLOAD_BYTES, read_upload, read_workload
from tuner.workloads.workload import Entry, Skipped, Workload, WorkloadOptions

__all__ = [
    "MAX_UPLOAD_BYTES",
    "Entry",
    "Job",
    "Plan",
    "Skipped",
    "Workload",
    "WorkloadOptions",
    "plan",
    "planned_targets",
    "read_upload",
    "read_workload",
]
