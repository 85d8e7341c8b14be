"""A report for the terminal."""

from search_spaces.wording import counted, problem_text, time_text
from tilewright.cli.output import print_records, say
from tuner.report import Diagnosis, Report, summary
from tuner.report.results import Cause, Comparison

_MOST_ROWS, _MOST_EXPLAINED = 30, 10


def print_report_text(report: Report, *, with_problems: bool) -> None:
    for text in report.warnings:
        say(f"Warning: {text}")
    for text in summary.headline(report):
        say(text)
    for place, change in enumerate(summary.top_changes(report), 1):
        print()
        say(f"{place}. {change.subject}: {change.text} {summary.saving_text(change.saving)}", indent=3)
        _print_code(change.how)
    if report.comparison:
        _print_comparison(report.comparison)
    if report.choices:
        _print_choices(report)
    if with_problems and report.diagnoses:
        _print_problems(report)
    if notes := summary.all_notes(report):
        print()
    for text in notes:
        say(text)


def _print_code(code: str) -> None:
    for line in code.splitlines():
        print(f"      {line}")


def _print_rest(count: int, noun: str) -> None:
    if count > _MOST_ROWS:
        say(f"And {counted(count - _MOST_ROWS, noun)}; -o and --json give more.")


def _print_comparison(comparison: Comparison) -> None:
    print("\nBefore and after, as measured over all calls:")
    rows = [
        {
            "Calls": summary.side_text(pairing.later or pairing.earlier),
            ">Earlier us": time_text(pairing.earlier_us),
            ">Now us": time_text(pairing.later_us),
            ">Change us": f"{pairing.change_us:+,.1f}",
            "Verdict": summary.verdict(pairing),
            "Was": ""
            if pairing.relation in ("same", "new", "gone")
            else f"{summary.side_text(pairing.earlier)} ({pairing.relation})",
        }
        for pairing in comparison.pairings[:_MOST_ROWS]
    ]
    print_records(rows, below=("Was",))
    _print_rest(len(comparison.pairings), "smaller change")


def _print_choices(report: Report) -> None:
    print("\nOne rank's matmul time in a step, as predicted:")
    current = report.choices[0]
    print_records(
        [
            {"Choice": f"--tp {choice.tp} --quant {choice.quant}" + (" (now)" if choice.is_current else "")}
            | {
                counted(tokens, "token"): summary.choice_text(choice, current, tokens)
                for tokens in choice.step
            }
            for choice in report.choices
        ]
    )


def _print_problems(report: Report) -> None:
    print()
    print_records([_row(each) for each in report.diagnoses[:_MOST_ROWS]], below=("Layer", "Causes"))
    _print_rest(len(report.diagnoses), "smaller problem")
    say(
        "Times are for one call, and the time at stake for all. ~ marks a prediction, with its 80% interval. "
        "The floor is the chip's limit. A call that beats its prediction has nothing at stake."
    )
    telling = [each for each in report.diagnoses if each.causes - {Cause.AT_LIMIT, Cause.NO_CLEAR_CAUSE}]
    for each in telling[:_MOST_EXPLAINED]:
        print(f"\n{problem_text(each.problem)}")
        for finding in each.findings:
            say(f"  - {finding.text}", indent=4)
            for remedy in finding.remedies:
                say(f"    Remedy: {remedy.text} {summary.saving_text(remedy.saving)}", indent=4)
                _print_code(remedy.how)
    if rest := telling[_MOST_EXPLAINED:]:
        print()
        say(f"-o and --json also give the evidence for {counted(len(rest), 'smaller problem')}.")


def _row(each: Diagnosis) -> dict[str, str]:
    default = f"~{summary.rounded_text(each.default.us)}" if each.default and not each.observed_us else ""
    return {
        "Problem": problem_text(each.problem),
        ">Calls": f"{each.calls:,}",
        ">Observed us": time_text(each.observed_us),
        ">Default us": default,
        ">Floor us": time_text(each.floor_us),
        ">Attainable us": f"~{summary.range_text(each.attainable, unit='')}" if each.attainable else "",
        ">At stake us": f"~{summary.rounded_text(each.at_stake_us)}" if each.at_stake_us else "0",
        "Layer": ", ".join(each.entry.layers),
        "Causes": ", ".join(summary.CAUSE_TITLES[finding.cause] for finding in each.findings),
    }
