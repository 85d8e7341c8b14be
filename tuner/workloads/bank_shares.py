"""How much of a profile's time a CANN knowledge bank could change."""

from search_spaces import Soc
from search_spaces.kernels.cann.bank_reach import VERDICTS, Reach, Verdict, bank_reach
from tuner.workloads.workload import Entry, Workload


def entry_reach(entry: Entry, soc: Soc) -> Reach:
    return bank_reach(entry.problem, soc, entry.usage.op_type)


def time_shares(workload: Workload, soc: Soc) -> dict[Verdict, float]:
    """Of all profiled time, the share in the matmuls with each verdict. Empty without a profile."""
    if not workload.profiled_us:
        return {}
    times = dict.fromkeys(VERDICTS, 0.0)
    times["no"] = sum(skipped.total_us or 0 for skipped in workload.skipped)
    for entry in workload.entries:
        times[entry_reach(entry, soc).verdict] += entry.total_us or 0
    return {verdict: time_us / workload.profiled_us for verdict, time_us in times.items()}
