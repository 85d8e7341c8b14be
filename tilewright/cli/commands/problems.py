"""`tilewright problems`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from search_spaces import Soc, get_soc
from search_spaces.kernels.user import is_kernel_file
from search_spaces.wording import counted, problem_text, time_text
from tilewright.cli.options import DEFAULT_DB, Db, Json, MaxCores, Sources, grouped
from tilewright.cli.output import emit, print_records, say
from tilewright.cli.problem_options import WorkloadFlags
from tuner.answers.user_kernels import use_kernel
from tuner.workloads import Entry, Plan, Skipped, Workload, plan
from tuner.workloads.bank_shares import entry_reach, time_shares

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
    kernel: Annotated[str | None, typer.Option(help="With --soc: a kernel or a family.")] = None,
    max_cores: MaxCores = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show the problems in a workload, and which of them a CANN knowledge bank can reach."""
    chip = get_soc(soc or _TYPICAL_SOC, max_cores)
    workload = flags.read(sources)
    if not soc and workload.chip.doubt(chip) and workload.chip.socs:
        chip = workload.chip.socs[0].limited(max_cores)
    if kernel:
        # A kernel file is only read: this command stores nothing.
        kernel = use_kernel(kernel, None if is_kernel_file(kernel) else db)
    planned = plan(workload, chip, kernel) if soc else Plan((), workload.skipped, workload.notes)
    if as_json:
        for entry in workload.entries:
            emit(_record(entry, workload, chip))
    else:
        _print_entries(workload, chip)
    for item in (*planned.skipped, *workload.other_cube_work):
        say(_skipped_text(item, workload), stderr=as_json)
    for line in planned.notes:
        say(f"Note: {line}.", stderr=True)
    if shares := time_shares(workload, chip):
        parts = ", ".join(f"{verdict} {share:.1%}" for verdict, share in shares.items())
        say(f"Share of the profile's time by bank reach: {parts}.{_rest(shares.values())}", stderr=as_json)
    if not soc and not as_json:
        say(f"Bank reach was judged for {chip.name}; --soc names another chip.")


def _rest(shares: Iterable[float]) -> str:
    return " The rest is not matmul." if sum(shares) < 0.9995 else ""


def _record(entry: Entry, workload: Workload, soc: Soc) -> dict[str, object]:
    reach = entry_reach(entry, soc)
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
    """Each distinct assumption, and each reason for a bank's reach, is a numbered note under the table."""
    numbers: dict[str, int] = {}
    rows = []
    for entry in workload.entries:
        reach = entry_reach(entry, soc)
        notes = (*entry.assumed, f"bank reach is {reach.verdict}: {reach.why}")
        marks = sorted(numbers.setdefault(text, len(numbers) + 1) for text in notes)
        rows.append(_row(entry, workload) | {"Bank reach": reach.verdict, "Notes": ",".join(map(str, marks))})
    print_records(rows, below=("Layer", "Operator"))
    calls = sum(entry.usage.calls for entry in workload.entries)
    print(f"\n{counted(len(rows), 'problem')} of {counted(calls, 'call')}.")
    for text, number in numbers.items():
        say(f"Note {number}: {text}.")


def _row(entry: Entry, workload: Workload) -> dict[str, str]:
    share = _share(entry.total_us, workload)
    return {
        "Problem": problem_text(entry.problem),
        ">Calls": f"{entry.usage.calls:,}",
        "Layer": ", ".join(entry.layers),
        "Operator": entry.usage.op_type,
        ">Observed us": time_text(entry.usage.observed_us),
        ">Share": "" if share is None else f"{share:.1%}",
    }


def _skipped_text(item: Skipped, workload: Workload) -> str:
    share = _share(item.total_us, workload)
    time = "" if share is None else f", {share:.1%} of the time"
    return f"Not tunable: {item.name} ({counted(item.calls, 'call')}{time}): {item.reason}."


def _share(total_us: float | None, workload: Workload) -> float | None:
    return total_us / workload.profiled_us if total_us and workload.profiled_us else None
