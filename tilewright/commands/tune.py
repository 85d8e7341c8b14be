"""`tilewright tune`."""

from collections.abc import Sequence

import typer

from db import Database
from search_spaces import InputError
from tilewright.options import (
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
from tilewright.output import console, emit, note, print_table
from tuner.runners import open_runner
from tuner.search import Budget
from tuner.tuning import Tuned, tune_jobs
from tuner.wording import gain_text, problem_text, tiling_text, time_text
from tuner.workloads import plan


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
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Find and store the best tiling for each problem of a workload."""
    from rich.progress import track

    soc = target.chip
    work = plan(workload.read(sources), soc, target.kernel, target.policy)
    skipped = [f"{each.name} ({each.calls} calls): {each.reason}" for each in work.skipped]
    if not work.jobs:
        raise InputError("nothing to tune: " + "\n  ".join(skipped or ["the workload holds no matmul"]))
    results = []
    with open_runner(running.options, soc) as runner, Database(db) as database:
        note(
            f"Runner: {runner.name}"
            + " (nothing is measured; times are predictions)" * (runner.name == "model")
        )
        tuning = tune_jobs(database, runner, work.jobs, Budget(trials, seed))
        if not as_json:
            tuning = iter(track(tuning, "Tuning", len(work.jobs), console=console(stderr=True)))
        for tuned in tuning:
            results.append(tuned)
            if as_json:
                emit(_record(tuned))
    for tuned in results:
        for line in (*tuned.job.entry.assumed, *tuned.outcome.notes):
            note(f"{problem_text(tuned.job.entry.problem)}: {line}")
    for line in skipped:
        note(f"Not tuned: {line}")
    if not as_json:
        _print_results(sorted(results, key=lambda tuned: -tuned.at_stake_us))


def _record(tuned: Tuned) -> dict[str, object]:
    use = tuned.job.entry.usage
    extra = {"calls": use.calls, "trials": tuned.outcome.trials, "observed_us": use.observed_us}
    return tuned.outcome.answer.to_json() | extra


def _print_results(results: Sequence[Tuned]) -> None:
    header = ["Problem", ">Calls", ">Observed us", "Kernel", "Tiling", ">Time us", "Source", ">Over stock"]
    rows = []
    for tuned in results:
        use, answer = tuned.job.entry.usage, tuned.outcome.answer
        rows.append(
            [
                problem_text(answer.target.problem),
                use.calls,
                time_text(use.observed_us),
                answer.target.kernel.name,
                tiling_text(answer.tiling),
                time_text(answer.time_us),
                "predicted" if answer.source == "model" else answer.tier,
                gain_text(answer.stock_us, answer.time_us),
            ]
        )
    shown = [place for place in range(len(header)) if any(row[place] for row in rows)]
    print_table([header[place] for place in shown], ([row[place] for place in shown] for row in rows))
    calls = sum(t.job.entry.usage.calls for t in results)
    print(f"\n{len(results)} problems, {calls} calls. Weighted by calls:")
    if observed := [t for t in results if t.job.entry.usage.observed_us]:
        print(f"  observed in the profile: {time_text(sum(t.at_stake_us for t in observed))} us")
    for label, measured in (("measured", True), ("predicted", False)):
        if part := [t for t in results if (t.outcome.answer.source == "measured") == measured]:
            print(f"  {label}: {time_text(sum(t.total_us for t in part))} us{_gain(part)}")
    if any(t.outcome.answer.stock_us and t.outcome.answer.target.stock() for t in results):
        print("A gain is over that kernel's stock tiling. It is no claim about CANN's own operator.")


def _gain(results: Sequence[Tuned]) -> str:
    compared = [
        (t.job.entry.usage.calls * s, t.total_us) for t in results if (s := t.outcome.answer.stock_us)
    ]
    if not compared:
        return ""
    stock_us, time_us = map(sum, zip(*compared, strict=True))
    scope = "" if len(compared) == len(results) else f" on the {len(compared)} with a stock time"
    return f", {gain_text(stock_us, time_us)} over stock tilings{scope}"
