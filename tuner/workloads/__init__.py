"""Where problems come from: shapes, lists, profiles and model configurations."""

from tuner.workloads.coverage import answered_share, coverage_text
from tuner.workloads.models.serving import QUANT_SCHEMES
from tuner.workloads.planning import Job, Plan, plan, planned_targets
from tuner.workloads.profiles.product import Reading
from tuner.workloads.profiles.tasks import Task
from tuner.workloads.reading import MAX_UPLOAD_BYTES, read_upload, read_workload
from tuner.workloads.workload import Entry, Skipped, Workload, WorkloadOptions

__all__ = [
    "MAX_UPLOAD_BYTES",
    "QUANT_SCHEMES",
    "Entry",
    "Job",
    "Plan",
    "Reading",
    "Skipped",
    "Task",
    "Workload",
    "WorkloadOptions",
    "answered_share",
    "coverage_text",
    "plan",
    "planned_targets",
    "read_upload",
    "read_workload",
]
