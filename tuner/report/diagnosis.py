"""Prices each change for one problem, and puts those worth making under the causes that they cure."""

from collections import defaultdict

from tuner.report import causes
from tuner.report.case import Case
from tuner.report.changes import Change, author_changes
from tuner.report.results import Cause, Diagnosis, Estimate, Finding, Remedy
from tuner.report.tuning import tuned_changes

_LEAST_SAVING = 0.05
"""Of a call's time. Nobody would edit a model for less."""


def diagnose(case: Case, *, tries_tuning: bool = True) -> Diagnosis:
    """`tries_tuning` adds the search for tuned tilings, which takes most of the time."""
    entry, conversion_us = case.entry, case.seen.conversion_us
    default = case.default.time if case.default else None
    if entry.is_part:
        text = "It ran inside a fused operator, whose time is not this matmul's alone."
        return Diagnosis(
            entry, conversion_us, case.floor_us, default, None, (Finding(Cause.NOT_MODELLED, text),)
        )
    changes = [*author_changes(case), *(tuned_changes(case) if tries_tuning else ())]
    savings = [(change, _saving(case, change)) for change in changes]
    attainable = _attainable(case, savings)
    findings = _findings(case, savings, attainable) or [_no_finding(case, attainable)]
    return Diagnosis(entry, conversion_us, case.floor_us, default, attainable, tuple(findings))


def _saving(case: Case, change: Change) -> Estimate | None:
    """Give what a change saves over all calls, or None where the model cannot tell that from nothing."""
    if change.time and case.default:
        # The model's ratio scales the profiled time, but never to below what the model itself predicts.
        new = change.time.times(max(case.kernel_us / case.default.time.us, 1))
    else:
        new = Estimate(case.kernel_us, case.kernel_us, case.kernel_us)
    left_us = case.present_us - change.conversion_us
    saving = Estimate(left_us - new.us, left_us - new.high_us, left_us - new.low_us)
    if saving.low_us <= 0 or saving.us < _LEAST_SAVING * case.present_us:
        return None
    return saving.times(change.calls or case.entry.usage.calls)


def _attainable(case: Case, savings: list[tuple[Change, Estimate | None]]) -> Estimate | None:
    if not case.default:
        return None
    times = [case.default.time.plus(case.seen.conversion_us)]
    for change, saving in savings:
        if change.time and not change.calls:
            times.append(change.time.plus(change.conversion_us))
        elif saving:
            each = saving.times(1 / case.entry.usage.calls)
            times.append(Estimate(-each.us, -each.high_us, -each.low_us).plus(case.present_us))
    return min(times, key=lambda time: time.us)


def _findings(
    case: Case, savings: list[tuple[Change, Estimate | None]], attainable: Estimate | None
) -> list[Finding]:
    texts = causes.find_causes(case)
    remedies: defaultdict[Cause, list[Remedy]] = defaultdict(list)
    for change, saving in sorted(savings, key=lambda each: -each[1].us if each[1] else 0):
        if saving:
            cause = next((cause for cause in change.cures if cause in texts), change.cures[-1])
            texts.setdefault(cause, change.evidence or causes.long_stride(case) or change.text)
            remedies[cause].append(Remedy(change.text, change.how, saving))
    if attainable and not remedies and causes.is_slow(case) and case.present_us > attainable.high_us:
        _add_unpriced(case, [change for change, _ in savings], attainable, texts, remedies)
    return [Finding(cause, texts[cause], tuple(remedies[cause])) for cause in Cause if cause in texts]


def _add_unpriced(
    case: Case,
    changes: list[Change],
    attainable: Estimate,
    texts: dict[Cause, str],
    remedies: defaultdict[Cause, list[Remedy]],
) -> None:
    """Suggest what to try where the call is slower than the model can account for, and promise nothing."""
    if not texts:
        texts[Cause.UNEXPLAINED] = (
            f"It takes {case.present_us / attainable.us:.1f} times the model's best, and its shape shows no "
            "cause. CANN may have chosen a poor tiling, or other work shared the chip."
            f"{causes.pipes_text(case)}"
        )
    faults = (Cause.LONG_STRIDE, Cause.UNALIGNED, Cause.IDLE_CORES, Cause.UNEXPLAINED)
    timed = [(change.time.us, change) for change in changes if change.time and not change.calls]
    for time_us, change in sorted(timed, key=lambda each: each[0]):
        cause = next((cause for cause in faults if cause in texts and cause in change.cures), None)
        if cause and not remedies[cause] and case.default and time_us <= case.default.time.us:
            remedies[cause].append(Remedy(change.text, change.how, None))


def _no_finding(case: Case, attainable: Estimate | None) -> Finding:
    if not attainable and causes.is_slow(case):
        return Finding(Cause.NOT_MODELLED, f"The model has no time for it here.{causes.pipes_text(case)}")
    return Finding(
        Cause.AT_LIMIT,
        f"Already near the limit: {case.present_us / case.floor_us:.2f} times the floor, and no change "
        f"gains more than the model's error.{causes.pipes_text(case)}",
    )
