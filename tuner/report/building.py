"""Reads a workload, and makes its report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from search_spaces import FieldError, InputError, Problem, Soc
from search_spaces.wording import counted
from tuner.cost_model import CostModel
from tuner.formats.sheets import printable
from tuner.report.case import Case
from tuner.report.changes import author_changes
from tuner.report.choices import compare_choices
from tuner.report.comparison import compare
from tuner.report.diagnosis import diagnose
from tuner.report.estimates import Estimator
from tuner.report.observations import Observation, Observer
from tuner.report.results import Comparison, Diagnosis, Measured, Report
from tuner.report.tuning import tuned_changes
from tuner.workloads import Entry, Workload, WorkloadOptions, read_upload, read_workload

_TUNED, _REMEDIED, _PREDICTED = 100, 400, 3000
"""How many problems get a search for tuned tilings, the other remedies, and any prediction at all."""


@dataclass(frozen=True)
class Source:
    """A workload that can be read several times, with the name that the report shows for it."""

    name: str
    read: Callable[[WorkloadOptions], Workload]

    @classmethod
    def of_paths(cls, sources: Sequence[str]) -> "Source":
        """Leave the folders out of the name, since a report is made to be sent on."""
        name = ", ".join(printable(Path(source).name or source) for source in sources)
        return cls(name, lambda options: read_workload(sources, options))

    @classmethod
    def of_upload(cls, name: str, content: IO[bytes]) -> "Source":
        def read(options: WorkloadOptions) -> Workload:
            content.seek(0)
            return read_upload(name, content, options)

        return cls(printable(name), read)


def build_report(
    source: Source,
    soc: Soc,
    options: WorkloadOptions | None = None,
    *,
    against: Source | None = None,
    model: CostModel | None = None,
) -> Report:
    """Report on a profile, a configuration or a list. `against` is an earlier profile of the same work."""
    if not soc.is_npu:
        raise FieldError("soc", f"a report needs an NPU's limits and model, and {soc.name} has neither")
    options = options or WorkloadOptions()
    workload, seen = _observe(source, options)
    comparison = _compare(source, _measured(workload, seen), against, options) if against else None
    estimator = Estimator(model or CostModel(), soc)
    diagnoses = sorted(
        _diagnoses(workload, seen, estimator), key=lambda d: (-d.at_stake_us, -d.calls * d.present_us)
    )
    return Report(
        source.name,
        soc,
        tuple(diagnoses),
        workload.skipped,
        workload.profiled_us,
        tuple(_warnings(workload, estimator, comparison)),
        (*_notes(workload, seen, estimator), *workload.notes),
        () if workload.profiled_us else compare_choices(source.read, options, estimator),
        comparison,
    )


def _observe(source: Source, options: WorkloadOptions) -> tuple[Workload, dict[Problem, Observation]]:
    observer = Observer()
    return source.read(replace(options, on_task=observer.see)), observer.finish()


def _diagnoses(
    workload: Workload, seen: dict[Problem, Observation], estimator: Estimator
) -> Iterator[Diagnosis]:
    """Spend the model's time on the problems that are furthest above their floor."""
    cases = [
        Case(entry, seen.get(entry.problem) or Observation(), estimator, None) for entry in workload.entries
    ]
    if workload.profiled_us:
        cases.sort(key=lambda case: case.entry.usage.calls * (case.floor_us - case.present_us))
    else:
        cases.sort(key=lambda case: -case.entry.usage.calls * case.floor_us)
    gradients = {(p.m, p.n, p.k) for p in seen if p.trans_a}
    for place, case in enumerate(cases):
        p = case.entry.problem
        case = replace(
            case,
            default=estimator.default(p) if place < _PREDICTED else None,
            is_trained=bool({(p.n, p.k, p.m), (p.k, p.n, p.m)} & gradients),
        )
        changes = author_changes(case) if place < _REMEDIED else []
        yield diagnose(case, [*changes, *(tuned_changes(case) if place < _TUNED else ())])


def _warnings(workload: Workload, estimator: Estimator, comparison: Comparison | None) -> Iterator[str]:
    """Say what puts the whole report in doubt: the wrong chip, or the wrong earlier profile."""
    if workload.chip.least_cores and (doubt := workload.chip.doubt(estimator.soc)):
        yield f"{doubt[0].upper()}{doubt[1:]}."
    elif too_fast := [entry for entry in workload.entries if _beats_the_cube(entry, estimator)]:
        yield (
            f"{too_fast[0].problem.shape} ran faster than {estimator.soc.key} can multiply. "
            "Check --soc and --max-cores."
        )
    if comparison and not any(pairing.earlier and pairing.later for pairing in comparison.pairings):
        yield f"No matmul of {comparison.earlier_name} has a match here. Is it a profile of the same work?"


def _beats_the_cube(entry: Entry, estimator: Estimator) -> bool:
    """Leave out fp32, which may run as HF32, and groups, whose M is only a capacity."""
    p, floor_us = entry.problem, estimator.floor_us(entry.problem)
    if p.dtype == "fp32" or p.groups > 1 or floor_us <= estimator.soc.memory_us(p):
        return False
    return 0 < (entry.usage.observed_us or 0) < 0.9 * floor_us


def _notes(workload: Workload, seen: dict[Problem, Observation], estimator: Estimator) -> Iterator[str]:
    """Say what the input lacks, and where the model did less."""
    if not workload.profiled_us:
        yield "Nothing here was measured: today's times are predictions for CANN's own tilings."
    if seen and not any(each.ratios for each in seen.values()):
        yield (
            "The profile has no pipe ratios (aic_mac_ratio, aic_mte2_ratio), so causes rest on shapes and "
            "the model. To record them, profile at Level1 with aic_metrics=AiCMetrics.PipeUtilization."
        )
    if seen and not any(each.block_counts for each in seen.values()):
        yield "The profile has no block counts (Block Dim), so idle cores are inferred from the model."
    if stand_ins := sum(estimator.lacks_cann_tiling(entry.problem) for entry in workload.entries):
        yield (
            f"For {counted(stand_ins, 'problem')} CANN's own tiling is not known. Another stands in for "
            "it, so no gain from tuning is claimed there."
        )
    if len(workload.entries) > _TUNED:
        yield (
            f"Of the problems with most time above their floor, {_TUNED} were tried with tuned tilings, "
            f"up to {_REMEDIED} with the other remedies, and up to {_PREDICTED:,} were predicted."
        )


def _measured(workload: Workload, seen: dict[Problem, Observation]) -> list[Measured]:
    return [
        Measured(
            entry.problem, entry.usage.calls, entry.usage.observed_us + seen[entry.problem].conversion_us
        )
        for entry in workload.entries
        if entry.usage.observed_us and entry.problem in seen
    ]


def _compare(source: Source, later: list[Measured], against: Source, options: WorkloadOptions) -> Comparison:
    workload, seen = _observe(against, options)
    earlier = _measured(workload, seen)
    for name, side in ((source.name, later), (against.name, earlier)):
        if not side:
            raise InputError(f"--against compares two profiles, and {name} holds no measured matmul")
    return compare(against.name, earlier, later, workload.profiled_us or 0)
