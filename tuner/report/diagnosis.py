"""Prices each change for one problem, and puts those worth making under the causes that they cure."""

from collections import defaultdict

from tuner.report import causes
from tuner.report.case import Case
from tuner.report.changes import Change
from tuner.report.results import Cause, Diagnosis, Estimate, Finding, Remedy

_LEAST_SAVING = 0.05
"""Of a call's time. Nobody would edit a model for less."""
_NEAR_FLOOR = 1.3
_FAULTS = (Cause.LONG_STRIDE, Cause.UNALIGNED, Cause.IDLE_CORES, Cause.BUSY_PIPE, Cause.UNEXPLAINED)


def diagnose(case: Case, changes: list[Change]) -> Diagnosis:
    """Find the causes of one problem's time, and which of these changes are worth making."""
    entry, conversion_us = case.entry, case.seen.conversion_us
    default = case.default.time if case.default else None
    if entry.is_part:
        text = "It ran inside a fused operator, whose time is not this matmul's alone."
        return Diagnosis(
            entry, conversion_us, case.floor_us, default, None, (Finding(Cause.NOT_MODELLED, text),)
        )
    savings = [(change, _saving(case, change)) for change in changes]
    attainable = _attainable(case, savings)
    findings = _findings(case, savings, attainable) or [_no_finding(case, attainable)]
    return Diagnosis(entry, conversion_us, case.floor_us, default, attainable, tuple(findings))


def _saving(case: Case, change: Change) -> Estimate | None:
    """Give what a change saves over all calls, or None where the model cannot tell that from nothing."""
    if change.time and case.default:
        scale = case.kernel_us / case.default.time.us
        # A call that beats its prediction may be better tiled than we think. So only a new shape is scaled
        # down with it, and no further than to near the floor.
        least = _NEAR_FLOOR * case.floor_us / change.time.us if change.alters_shape else 1
        new = change.time.times(max(scale, min(least, 1))).at_least(case.floor_us)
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
        if saving:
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
    if savings and not remedies and (fault := next((cause for cause in _FAULTS if cause in texts), None)):
        texts[fault] += " No remedy is predicted to gain more than the model's error."
    return [Finding(cause, texts[cause], tuple(remedies[cause])) for cause in Cause if cause in texts]


def _add_unpriced(
    case: Case,
    changes: list[Change],
    attainable: Estimate,
    texts: dict[Cause, str],
    remedies: defaultdict[Cause, list[Remedy]],
) -> None:
    """Suggest what to try where the call is slower than the model can account for, and promise nothing."""
    if causes.is_beyond_the_model(case) and not texts.keys() & set(_FAULTS):
        texts[Cause.UNEXPLAINED] = (
            f"It takes {case.present_us / attainable.us:.1f} times the model's best, and its shape does not "
            "say why. CANN may have chosen a poor tiling, or other work shared the chip."
            f"{'' if texts else causes.pipes_text(case)}"
        )
    for change in changes:
        cause = next((cause for cause in change.cures if cause in texts and cause in _FAULTS), None)
        is_no_loss = change.time and case.default and change.time.low_us <= case.default.time.us
        if cause and is_no_loss and not change.calls and not remedies.get(cause):
            remedies[cause].append(Remedy(change.text, change.how, None))


def _no_finding(case: Case, attainable: Estimate | None) -> Finding:
    if not attainable and (causes.is_slow(case) or not case.entry.usage.observed_us):
        return Finding(Cause.NOT_MODELLED, f"The model has no time for it here.{causes.pipes_text(case)}")
    if causes.is_slow(case):
        cause, verdict = Cause.NO_CLEAR_CAUSE, "No cause stands out"
    else:
        cause, verdict = Cause.AT_LIMIT, "Already near the limit"
    return Finding(
        cause,
        f"{verdict}: it takes {case.present_us / case.floor_us:.2f} times the floor, and no change is "
        f"predicted to gain more than the model's error.{causes.pipes_text(case)}",
    )
