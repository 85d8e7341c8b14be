"""`tilewright problems`."""

from typing import Annotated

import typer

from search_spaces import Soc, get_soc
from search_spaces.registry import DEFAULT_FAMILY
from tilewright.options import DEFAULT_DB, Db, Json, MaxCores, Sources, WorkloadFlags, grouped
from tilewright.output import emit, note, print_table
from tuner.wording import problem_text, time_text
from tuner.workloads import Entry, Skipped, Workload, plan
from tuner.workloads.bank_reach import bank_reach, time_shares

_TYPICAL_SOC = "Ascend910B3"


def register(app: typer.Typer) -> None:
    app.command()(problems)


@grouped
def problems(
    sources: Sources,
    flags: WorkloadFlags,
    soc: Annotated[
        str | None, typer.Option(help="Judge for this chip, and list what no kernel takes.")
    ] = None,
    kernel: Annotated[str, typer.Option(help="With --soc: a kernel or a family.")] = DEFAULT_FAMILY,
    max_cores: MaxCores = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show the problems in a workload, and which of them a CANN knowledge bank can reach."""
    chip = get_soc(soc or _TYPICAL_SOC, max_cores)
    workload = flags.read(sources)
    skipped = plan(workload, chip, kernel).skipped if soc else workload.skipped
    if as_json:
        for entry in workload.entries:
            emit(_record(entry, workload, chip))
    else:
        _print_entries(workload, chip)
    say = note if as_json else print
    for item in skipped:
        say(_skipped_text(item, workload))
    if shares := time_shares(workload, chip):
        parts = ", ".join(f"{verdict} {share:.1%}" for verdict, share in shares.items())
        say(f"Share of the profile's time by bank reach: {parts}. The rest is not matmul.")
    if not soc and not as_json:
        print(f"Bank reach was judged for {chip.name}; --soc names another chip.")


def _record(entry: Entry, workload: Workload, soc: Soc) -> dict[str, object]:
    reach = bank_reach(entry, soc)
    return entry.problem.to_fields() | {
        "calls": entry.usage.calls,
        "op_type": entry.usage.op_type or None,
        "layer": ", ".join(entry.layers) or None,
        "observed_us": entry.usage.observed_us,
        "time_share": _share(entry.total_us, workload),
        "assumed": "; ".join(entry.assumed) or None,
        "bank_reach": reach.verdict,
        "bank_reason": reach.why,
    }


def _print_entries(workload: Workload, soc: Soc) -> None:
    """Each distinct assumption is a numbered note under the table."""
    notes = dict.fromkeys(text for entry in workload.entries for text in entry.assumed)
    numbers = {text: number for number, text in enumerate(notes, 1)}
    rows = [_row(entry, workload, soc, numbers) for entry in workload.entries]
    if rows:
        header = [title for title in rows[0] if any(row[title] for row in rows)]
        print_table(header, ([row[title] for title in header] for row in rows))
    calls = sum(entry.usage.calls for entry in workload.entries)
    print(f"\n{_counted(len(rows), 'problem')} of {_counted(calls, 'call')}.")
    for text, number in numbers.items():
        print(f"Note {number}: {text}.")


def _row(entry: Entry, workload: Workload, soc: Soc, numbers: dict[str, int]) -> dict[str, str]:
    reach, share = bank_reach(entry, soc), _share(entry.total_us, workload)
    return {
        "Problem": problem_text(entry.problem),
        ">Calls": f"{entry.usage.calls:,}",
        "Layer": ", ".join(entry.layers),
        "Operator": entry.usage.op_type,
        ">Observed us": time_text(entry.usage.observed_us),
        ">Share": "" if share is None else f"{share:.1%}",
        "Note": ",".join(str(numbers[text]) for text in entry.assumed),
        "Bank reach": f"{reach.verdict}: {reach.why}",
    }


def _skipped_text(item: Skipped, workload: Workload) -> str:
    share = _share(item.total_us, workload)
    time = "" if share is None else f", {share:.1%} of the time"
    return f"Not tunable: {item.name} ({_counted(item.calls, 'call')}{time}): {item.reason}."


def _share(total_us: float | None, workload: Workload) -> float | None:
    return total_us / workload.profiled_us if total_us and workload.profiled_us else None


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
