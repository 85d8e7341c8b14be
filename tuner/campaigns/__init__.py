"""Workloads that a fleet of workers tunes. Only a worker imports DBOS: see `worker` and `queues`."""

from tuner.campaigns.control import MAX_PROBLEMS, CampaignOptions, cancel, resume, start, start_from_demand
from tuner.campaigns.progress import (
    CampaignStatus,
    UnknownCampaign,
    Untuned,
    WorkerStatus,
    list_campaigns,
    skipped,
    status,
    unmeasured,
    workers,
)

__all__ = [
    "MAX_PROBLEMS",
    "CampaignOptions",
    "CampaignStatus",
    "UnknownCampaign",
    "Untuned",
    "WorkerStatus",
    "cancel",
    "list_campaigns",
    "resume",
    "skipped",
    "start",
    "start_from_demand",
    "status",
    "unmeasured",
    "workers",
]
