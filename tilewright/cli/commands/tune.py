"""`tilewright tune`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from search_spaces import InputError
from search_spaces.wording import counted, gain_text, problem_text, tiling_text, time_text
from tilewright.cli.options import (
    DEFAULT_DB,
    Db,
    Json,
    RunnerFlags,
    Seed,
    Sources,
    TargetFlags,
    Trials,
    WorkloadFlags,
    grouped,
)
from tilewright.cli.output import console, emit, print_records, say
from tuner.answers import open_database
from tuner.runners import open_runner
from tuner.search import Budget
from tuner.search.tuning import Tuned, tune_jobs
from tuner.workloads import plan
from tuner.workloads.naming import name_of_sources, store_workload


def register(app: typer.Typer) -> None:
    app.command()(tune)


@grouped
def tune(
    sources: Sources,
    target: TargetFlags,
    running: RunnerFlags,
    workload: WorkloadFlags,
    trials: Trials = Budget.trials,
    seed: Seed = Budget.seed,
    name: Annotated[
        str | None,
        typer.Option(help="Names the workload, and replaces its namesake. Default: the file's name."),
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Find and store the best tiling for each problem of a workload."""
    from rich.progress import track

    soc = target.chip
    read, stored_as = workload.read(sources), name_of_sources(sources, name)
    work = plan(read, soc, target.kernel, target.policy)
    skipped = [f"{each.name} ({counted(each.calls, 'call')}): {each.reason}" for each in work.skipped]
    if not work.jobs:
        raise InputError("nothing to tune: " + "\n  ".join(skipped or ["the workload holds no matmul"]))
    results = []
    with open_runner(running.options, soc) as runner, open_database(db) as database:
        caveat = " (nothing is measured; times are predictions)" if not runner.measures else ""
        say(f"Runner: {runner.name}{caveat}", stderr=True)
        if stored_as:
            with database.write() as connection:
                say(f"Workload: {store_workload(connection, soc, stored_as, read)}", stderr=True)
        tuning = tune_jobs(database, runner, work.jobs, Budget(trials, seed))
        if not as_json:
            tuning = iter(track(tuning, "Tuning", len(work.jobs), console=console(stderr=True)))
        for tuned in tuning:
            results.append(tuned)
            if as_json:
                emit(_record(tuned))
    for tuned in results:
        for line in (*tuned.job.entry.assumed, *tuned.outcome.notes):
            say(f"{problem_text(tuned.job.entry.problem)}: {line}", stderr=True)
    for line in skipped:
        say(f"Not tuned: {line}", stderr=True)
    if not as_json:
        results.sort(key=lambda tuned: -tuned.at_stake_us)
        print_records([_row(tuned) for tuned in results], below=("Kernel", "Tiling"))
        _print_totals(results)


def _record(tuned: Tuned) -> dict[str, object]:
    use = tuned.job.entry.usage
    extra = {"calls": use.calls, "trials": tuned.outcome.trials, "observed_us": use.observed_us}
    return tuned.outcome.answer.to_json() | extra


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
        ">Over stock": gain_text(answer.stock_us, answer.time_us),
    }


def _print_totals(results: Sequence[Tuned]) -> None:
    calls = sum(t.job.entry.usage.calls for t in results)
    print(f"\n{counted(len(results), 'problem')}, {counted(calls, 'call')}. Weighted by calls:")
    if observed := [t for t in results if t.job.entry.usage.observed_us]:
        print(f"  observed in the profile: {time_text(sum(t.at_stake_us for t in observed))} us")
    for label, measured in (("measured", True), ("predicted", False)):
        if part := [t for t in results if (t.outcome.answer.source == "measured") == measured]:
            print(f"  {label}: {time_text(sum(t.total_us for t in part))} us{_gain(part)}")
    if any(t.outcome.answer.stock_us and t.outcome.answer.target.stock() for t in results):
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
