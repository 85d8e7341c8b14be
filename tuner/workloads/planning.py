"""Gives each problem of a workload to the kernels that take it, and lists the rest."""

from collections import Counter
from dataclasses import dataclass

from search_spaces import L2, Problem, Refused, Soc, Target, kernels_named, targets_for
from search_spaces.registry import DEFAULT_FAMILY
from search_spaces.target import family_for
from search_spaces.wording import counted, problem_text
from tuner.workloads.workload import Entry, Skipped, Workload


@dataclass(frozen=True)
class Job:
    entry: Entry
    targets: tuple[Target, ...]
    """One for each kernel that takes the problem. They are all of one family."""


@dataclass(frozen=True)
class Plan:
    jobs: tuple[Job, ...]
    skipped: tuple[Skipped, ...]
    """The workload's own, then the problems that no kernel takes."""
    notes: tuple[str, ...] = ()
    """Sentences for the user: the workload's notes, a doubtful chip, and which other families were taken."""


def plan(workload: Workload, soc: Soc, kernel: str | None = None, l2: L2 = "cold") -> Plan:
    """Make a job of each problem, in the workload's order. `kernel` is as for `planned_targets`."""
    kernels_named(kernel or DEFAULT_FAMILY)  # A wrong name is an error even where there is nothing to tune.
    jobs, skipped = [], list(workload.skipped)
    for entry in workload.entries:
        try:
            jobs.append(Job(entry, tuple(planned_targets(soc, kernel, entry.problem, l2))))
        except Refused as refusal:
            name = problem_text(entry.problem)
            skipped.append(Skipped(name, entry.usage.calls, refusal.reason, entry.total_us, entry.problem))
    notes = (*workload.notes, workload.chip.doubt(soc), *([] if kernel else _other_families(jobs)))
    return Plan(tuple(jobs), tuple(skipped), tuple(filter(None, notes)))


def planned_targets(soc: Soc, kernel: str | None, problem: Problem, l2: L2 = "cold") -> list[Target]:
    """Give the targets of that kernel or family, or raise `Refused`.

    With no `kernel`, a problem that CATLASS refuses goes to the first built-in family that takes it.
    """
    return targets_for(soc, kernel or family_for(soc, problem) or DEFAULT_FAMILY, problem, l2)


def _other_families(jobs: list[Job]) -> list[str]:
    counts = Counter(job.targets[0].kernel.family for job in jobs)
    return [
        f"{counted(count, 'problem')} that no {DEFAULT_FAMILY} kernel takes went to the {family} family; "
        f"give --kernel {family} to look {'it' if count == 1 else 'them'} up"
        for family, count in counts.items()
        if family != DEFAULT_FAMILY
    ]
