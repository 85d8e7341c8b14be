"""The table and the totals that `tune` prints."""

from collections.abc import Sequence

from db.answers import NO_TIME
from search_spaces.wording import counted, gain_text, problem_text, tiling_text, time_text
from tilewright.cli.output import print_records, say
from tuner.search.tuning import Tuned


def print_summary(results: Sequence[Tuned]) -> None:
    """Print the problems with the most time at stake first, and last those that have no time at all."""
    by_stake = sorted(results, key=lambda tuned: (tuned.at_stake_us == NO_TIME, -tuned.at_stake_us))
    print_records([_row(tuned) for tuned in by_stake], below=("Kernel", "Tiling"))
    _print_totals(by_stake)


def _row(tuned: Tuned) -> dict[str, str]:
    use, answer = tuned.job.entry.usage, tuned.outcome.answer
    return {
        "Problem": problem_text(answer.target.problem),
        ">Calls": f"{use.calls:,}",
        ">Observed us": time_text(use.observed_us),
        "Kernel": answer.target.kernel.name,
        "Tiling": tiling_text(answer.tiling, answer.target.kernel),
        ">Time us": time_text(answer.time_us),
        "Source": "predicted" if answer.source == "model" else answer.tier,
        ">Over stock": gain_text(answer.stock_us, answer.time_us) if _has_time(tuned) else "",
    }


def _has_time(tuned: Tuned) -> bool:
    return tuned.outcome.answer.time_us != NO_TIME


def _print_totals(results: Sequence[Tuned]) -> None:
    calls = sum(t.job.entry.usage.calls for t in results)
    print(f"\n{counted(len(results), 'problem')}, {counted(calls, 'call')}. Weighted by calls:")
    if observed := [t for t in results if t.job.entry.usage.observed_us]:
        print(f"  observed in the profile: {time_text(sum(t.at_stake_us for t in observed))} us")
    timed = list(filter(_has_time, results))
    for label, measured in (("measured", True), ("predicted", False)):
        if part := [t for t in timed if (t.outcome.answer.source == "measured") == measured]:
            print(f"  {label}: {time_text(sum(t.total_us for t in part))} us{_gain(part)}")
    if untimed := len(results) - len(timed):
        print(f"  no time: {counted(untimed, 'problem')}, neither measured nor in the model")
    gains = [t.outcome.answer.target for t in timed if t.outcome.answer.stock_us]
    if any(target.stock() and target.soc.is_npu for target in gains):
        say("A gain is over that kernel's stock tiling. It is no claim about CANN's own operator.")


def _gain(results: Sequence[Tuned]) -> str:
    compared = [
        (t.job.entry.usage.calls * s, t.total_us) for t in results if (s := t.outcome.answer.stock_us)
    ]
    if not compared:
        return ""
    stock_us, time_us = map(sum, zip(*compared, strict=True))
    scope = "" if len(compared) == len(results) else f" on the {len(compared)} with a stock time"
    return f", {gain_text(stock_us, time_us)} over stock tilings{scope}"
