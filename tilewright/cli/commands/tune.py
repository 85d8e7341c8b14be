"""`tilewright tune`."""

from typing import Annotated

import typer

from search_spaces import InputError
from search_spaces.wording import counted, problem_text
from tilewright.cli.options import (
    DEFAULT_DB,
    Db,
    Json,
    RunnerFlags,
    Seed,
    Sources,
    TargetFlags,
    Trials,
    grouped,
)
from tilewright.cli.output import console, emit, say
from tilewright.cli.problem_options import WorkloadFlags
from tilewright.cli.tune_summary import print_summary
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
                name = store_workload(connection, soc, stored_as, read)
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
    if stored_as:
        say(f"Workload: {name}", stderr=True)
    for line in skipped:
        say(f"Not tuned: {line}", stderr=True)
    if not as_json:
        print_summary(results)


def _record(tuned: Tuned) -> dict[str, object]:
    use = tuned.job.entry.usage
    extra = {"calls": use.calls, "trials": tuned.outcome.trials, "observed_us": use.observed_us}
    return tuned.outcome.answer.to_json() | extra
