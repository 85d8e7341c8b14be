"""`tilewright tune`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from search_spaces.wording import problem_text
from tilewright import tuning
from tilewright.cli.options import (
    DEFAULT_DB,
    Db,
    Json,
    KernelName,
    L2Policy,
    MaxCores,
    RunnerFlags,
    Sampler,
    Seed,
    SocName,
    Sources,
    Trials,
    grouped,
)
from tilewright.cli.output import console, emit, note, say
from tilewright.cli.problem_options import WorkloadFlags
from tilewright.cli.tune_summary import print_summary
from tuner.runners import Runner
from tuner.search import Budget
from tuner.search.tuning import Tuned
from tuner.workloads import Plan, coverage_text

_NAMED_PROBLEMS = 3


def register(app: typer.Typer) -> None:
    app.command()(tune)


@grouped
def tune(
    sources: Sources,
    soc: SocName,
    running: RunnerFlags,
    workload: WorkloadFlags,
    kernel: KernelName = None,
    l2: L2Policy = "cold",
    max_cores: MaxCores = None,
    trials: Trials = Budget.trials,
    seed: Seed = Budget.seed,
    sampler: Sampler = Budget.sampler,
    name: Annotated[
        str | None,
        typer.Option(help="Names the workload, and replaces its namesake. Default: the file's name."),
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Find and store the best tiling for each problem of a workload."""
    reading = workload.options
    fields: dict[str, Any] = dict(reading.fields)
    result = tuning.tune(
        sources,
        soc=soc,
        kernel=kernel,
        l2=l2,
        max_cores=max_cores,
        budget=trials,
        seed=seed,
        sampler=sampler,
        runner=running.runner,
        replay=running.replay,
        device=running.device,
        python=running.python,
        tp=reading.tp,
        ep=reading.ep,
        tokens=reading.tokens,
        name=name,
        db=db,
        watcher=_Terminal(as_json),
        **fields,
    )
    _print_notes(result.tuned)
    if result.workload:
        say(f"Workload: {result.workload}", stderr=True)
    for skipped in result.skipped:
        say(f"Not tuned: {tuning.skipped_text(skipped)}", stderr=True)
    if not as_json:
        print_summary(result.tuned)
    say(coverage_text(result.plan, result.soc), stderr=as_json)


@dataclass(frozen=True)
class _Terminal(tuning.Watcher):
    """Shows a bar, or prints each problem's line of JSON as soon as it is stored."""

    as_json: bool

    def watch(self, work: Plan, runner: Runner, results: Iterator[Tuned]) -> Iterator[Tuned]:
        for line in work.notes:
            say(f"Note: {line}.", stderr=True)
        caveat = " (nothing is measured; times are predictions)" if not runner.measures else ""
        say(f"Runner: {runner.name}{caveat}", stderr=True)
        if self.as_json:
            for tuned in results:
                emit(_record(tuned))
                yield tuned
        else:
            from rich.progress import track

            yield from track(results, "Tuning", len(work.jobs), console=console(stderr=True))


def _print_notes(results: Sequence[Tuned]) -> None:
    """Print each problem's notes. One that many problems share is printed once."""
    problems = defaultdict(list)
    for tuned in results:
        for text in (*tuned.job.entry.assumed, *tuned.outcome.notes):
            problems[text].append(problem_text(tuned.job.entry.problem))
    for text, names in problems.items():
        sentence, *output = text.splitlines()
        for name in names if len(names) <= _NAMED_PROBLEMS else [f"{names[0]} and {len(names) - 1:,} more"]:
            say(f"{name}: {sentence}", stderr=True)
            for line in output:
                note(line)


def _record(tuned: Tuned) -> dict[str, object]:
    use = tuned.job.entry.usage
    extra = {"calls": use.calls, "trials": tuned.outcome.trials, "observed_us": use.observed_us}
    return tuned.outcome.answer.to_json() | extra
