"""How much of a workload's matmul time a plan answers for."""

from search_spaces import Problem, Soc
from tuner.workloads.planning import Plan


def answered_share(plan: Plan, soc: Soc) -> float:
    """Weigh each matmul by its profiled time, or by its roofline where it has none."""
    answered = sum(
        job.entry.total_us or job.entry.usage.calls * _floor_us(job.entry.problem, soc) for job in plan.jobs
    )
    left = sum(item.total_us or item.calls * _floor_us(item.problem, soc) for item in plan.skipped)
    return answered / (answered + left) if answered else 0.0


def coverage_text(plan: Plan, soc: Soc) -> str:
    """Say in one sentence what share got an answer, and how it was weighed."""
    if not plan.skipped:
        return "Answers cover 100% of the workload's matmul time."
    is_profiled = any(job.entry.total_us for job in plan.jobs) or any(item.total_us for item in plan.skipped)
    # Rounding must not hide that something is left.
    share = min(answered_share(plan, soc), 0.999)
    return (
        f"Answers cover {share:.1%} of the workload's matmul time, "
        f"{'as profiled' if is_profiled else 'estimated by the roofline'}. "
        "The rest could not be tuned."
    )


def _floor_us(problem: Problem | None, soc: Soc) -> float:
    if problem is None:
        return 0.0
    try:
        return soc.floor_us(problem)
    except KeyError:  # The chip's cube lacks the type.
        return soc.memory_us(problem)
