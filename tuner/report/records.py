"""A report as JSON."""

from collections import defaultdict

from search_spaces import Problem
from tuner.report import summary
from tuner.report.results import Diagnosis, Estimate, Finding, Measured, Pairing, Remedy, Report

Record = dict[str, object]


def problem_records(report: Report) -> list[Record]:
    """Give a record for each problem, the most at stake first."""
    if report.comparison is None:
        return [_problem(each) for each in report.diagnoses]
    pairings: defaultdict[Problem, list[Pairing]] = defaultdict(list)
    for pairing in report.comparison.pairings:
        for each in pairing.later:
            pairings[each.problem].append(pairing)
    return [_problem(each) | _against(pairings[each.problem]) for each in report.diagnoses]


def summary_record(report: Report) -> Record:
    """Give all that is not about one problem."""
    return {
        "soc": report.soc.key,
        "profiled_us": report.profiled_us,
        "matmul_us": report.matmul_us,
        **_estimate("within_reach", report.within_reach),
        "headline": summary.headline(report),
        "changes": [
            {"remedy": change.text, "how": change.how, **_estimate("saving", change.saving)}
            | {"problems": [each.problem.key for each in change.diagnoses]}
            for change in summary.top_changes(report)
        ],
        "choices": [
            {"tp": choice.tp, "quant": choice.quant, "current": choice.is_current, "tokens": tokens}
            | _estimate("predicted", time)
            for choice in report.choices
            for tokens, time in choice.step.items()
        ],
        "against": report.comparison and [_pairing(pairing) for pairing in report.comparison.pairings],
        "notes": [*report.warnings, *summary.all_notes(report)],
    }


def _problem(each: Diagnosis) -> Record:
    return each.problem.to_fields() | {
        "calls": each.calls,
        "op_type": each.entry.usage.op_type or None,
        "layer": ", ".join(each.entry.layers) or None,
        "observed_us": each.observed_us,
        "conversion_us": each.conversion_us,
        "floor_us": each.floor_us,
        "default_us": each.default and each.default.us,
        **_estimate("attainable", each.attainable),
        "at_stake_us": each.at_stake_us,
        "findings": [_finding(finding) for finding in each.findings],
    }


def _finding(finding: Finding) -> Record:
    others = [_remedy(remedy) for remedy in finding.remedies[1:]]
    return {
        "cause": finding.cause.value,
        "text": finding.text,
        **_remedy(finding.remedy),
        "alternatives": others,
    }


def _remedy(remedy: Remedy | None) -> Record:
    if remedy is None:
        return {"remedy": None, "how": None, **_estimate("saving", None)}
    return {"remedy": remedy.text, "how": remedy.how, **_estimate("saving", remedy.saving)}


def _estimate(name: str, time: Estimate | None) -> Record:
    values = (time.us, time.low_us, time.high_us) if time else (None, None, None)
    return dict(zip((f"{name}_us", f"{name}_low_us", f"{name}_high_us"), values, strict=True))


def _against(pairings: list[Pairing]) -> Record:
    """`earlier_us` is a call's earlier time, where one earlier call became one call of this problem."""
    direct = (
        p.earlier[0]
        for p in pairings
        if len(p.earlier) == len(p.later) == 1 and p.earlier[0].calls == p.later[0].calls
    )
    return {
        "earlier_us": next((each.observed_us for each in direct), None),
        "against": [_pairing(pairing) for pairing in pairings],
    }


def _pairing(pairing: Pairing) -> Record:
    def side(measured: tuple[Measured, ...]) -> list[Record]:
        return [{"problem": m.problem.key, "calls": m.calls, "observed_us": m.observed_us} for m in measured]

    return {
        "relation": pairing.relation,
        "verdict": summary.verdict(pairing),
        "earlier": side(pairing.earlier),
        "later": side(pairing.later),
        "change_us": pairing.change_us,
    }
