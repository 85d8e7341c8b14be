"""Splits a workload into what the chosen kernels take and what they refuse."""

from dataclasses import dataclass

from search_spaces import L2, Refused, Soc, Target, kernels_named, targets_for
from search_spaces.wording import problem_text
from tuner.workloads.workload import Entry, Skipped, Workload


@dataclass(frozen=True)
class Job:
    entry: Entry
    targets: tuple[Target, ...]
    """One for each kernel that takes the problem."""


@dataclass(frozen=True)
class Plan:
    jobs: tuple[Job, ...]
    skipped: tuple[Skipped, ...]
    """The workload's own, then the problems that no kernel takes."""


def plan(workload: Workload, soc: Soc, kernel: str, l2: L2 = "cold") -> Plan:
    """`kernel` is a name or a family. Jobs keep the workload's order."""
    kernels_named(kernel)  # A wrong name is an error even where there is nothing to tune.
    jobs, skipped = [], list(workload.skipped)
    for entry in workload.entries:
        try:
            jobs.append(Job(entry, tuple(targets_for(soc, kernel, entry.problem, l2))))
        except Refused as refusal:
            name = problem_text(entry.problem)
            skipped.append(Skipped(name, entry.usage.calls, refusal.reason, entry.total_us))
    return Plan(tuple(jobs), tuple(skipped))
