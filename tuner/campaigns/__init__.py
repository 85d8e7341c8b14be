"""Workloads that a fleet of workers tunes. Only a worker imports DBOS: see `worker` and `queues`."""

from tuner.campaigns.control import MAX_PROBLEMS, CampaignOptions, cancel, resume, start, start_from_demand
from tuner.campaigns.progress import (
    CampaignStatus,
    LostWorker,
    UnknownCampaign,
    Untuned,
    WorkerStatus,
    list_campaigns,
    lost_workers,
    problem_keys,
    skipped,
    status,
    unmeasured,
    workers,
)

__all__ = [
    "MAX_PROBLEMS",
    "CampaignOptions",
    "CampaignStatus",
    "LostWorker",
    "UnknownCampaign",
    "Untuned",
    "WorkerStatus",
    "cancel",
    "list_campaigns",
    "lost_workers",
    "problem_keys",
    "resume",
    "skipped",
    "start",
    "start_from_demand",
    "status",
    "unmeasured",
    "workers",
]
