"""The Python API's `tune`, which the command of that name calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from db import Answer
from search_spaces import InputError, Refused, Soc, get_soc
from search_spaces.kernels.user import UserKernel, is_kernel_file, kernel_with_commands
from search_spaces.target import parse_l2
from search_spaces.wording import counted, problem_text
from tilewright.arguments import ProblemFields, database_path, problem_from
from tuner.answers import open_database
from tuner.answers.user_kernels import use_kernel, use_kernel_file
from tuner.cost_model.calibrated import lapsed_notes
from tuner.runners import Runner, RunnerOptions, open_runner
from tuner.search import Budget
from tuner.search.tuning import Tuned, tune_jobs
from tuner.workloads import Job, Plan, Skipped, WorkloadOptions, plan, read_workload
from tuner.workloads.naming import name_of_sources, store_workload


@dataclass(frozen=True)
class TuneResult:
    soc: Soc
    plan: Plan
    """What was to be tuned, what was skipped and why, and notes on the workload."""
    tuned: tuple[Tuned, ...]
    """For each problem, in the workload's order: its calls, its answer, the trials spent and any notes."""
    workload: str | None
    """The name under which the workload was stored. Bare shapes belong to none."""

    @property
    def answers(self) -> list[Answer]:
        return [each.outcome.answer for each in self.tuned]

    @property
    def skipped(self) -> tuple[Skipped, ...]:
        return self.plan.skipped


class Watcher:
    """Subclass this to show a `tune` as it goes."""

    def watch(self, work: Plan, runner: Runner, results: Iterator[Tuned]) -> Iterator[Tuned]:
        """Pass on the results. Taking one tunes the next problem."""
        return results


def tune(
    workload: str | Path | tuple[int, int, int] | Sequence[str | Path],
    *,
    soc: str,
    kernel: str | Path | None = None,
    l2: str = "cold",
    max_cores: int | None = None,
    budget: int = Budget.trials,
    seed: int = Budget.seed,
    sampler: str = Budget.sampler,
    runner: str | None = None,
    replay: str | Path | None = None,
    device: int = 0,
    python: str | Path | None = None,
    tp: int = WorkloadOptions.tp,
    ep: int = WorkloadOptions.ep,
    tokens: Sequence[int] = WorkloadOptions.tokens,
    name: str | None = None,
    db: str | Path | None = None,
    watcher: Watcher | None = None,
    **fields: Unpack[ProblemFields],
) -> TuneResult:
    """Find and store the best tiling for each problem of a workload.

    `workload` is one or more of: `MxNxK`, a CSV of problems, a profile, a config.json; or one `(m, n, k)`.
    `kernel` is a kernel, a family or the path of a kernel file. The rest are the options of
    `tilewright tune`. Bad input raises `InputError`, and so does a kernel file whose commands fail on
    the stock tiling.

        tune("256x256x256", soc="cpu", kernel="examples/cpu/gemm.toml").answers[0].tiling
    """
    problem_from("1x1x1", dict.fromkeys(fields))  # A misspelt field is an error.
    sources = _sources(workload)
    chip, spending, location = get_soc(soc, max_cores), Budget(budget, seed, sampler), database_path(db)
    read = read_workload(sources, WorkloadOptions(fields, tp, tuple(tokens), ep))
    file = use_kernel_file(kernel, location) if kernel and is_kernel_file(kernel) else None
    named = file.kernel.name if file else use_kernel(kernel, location) if kernel else None
    work = _without_unfit(plan(read, chip, named, parse_l2(l2)))
    if not work.jobs:
        reasons = [skipped_text(each) for each in work.skipped] or ["the workload holds no matmul"]
        raise InputError("nothing to tune: " + "\n  ".join(reasons))
    options = RunnerOptions(
        runner, Path(replay) if replay else None, device, Path(python) if python else None
    )
    stored_as, stored_name = name_of_sources(sources, name), None
    with open_runner(options, chip, file) as measuring, open_database(location) as database:
        if stored_as:
            with database.write() as connection:
                stored_name = store_workload(connection, chip, stored_as, read)
        if not file and not measuring.measures and kernel_with_commands(named):
            hint = f"to measure {named}, give its file as --kernel: the database holds no commands"
            work = replace(work, notes=(*work.notes, hint))
        if lapsed := lapsed_notes(database).get(chip.name):
            work = replace(work, notes=(*work.notes, lapsed))
        results = tune_jobs(database, measuring, work.jobs, spending)
        return TuneResult(
            chip, work, tuple((watcher or Watcher()).watch(work, measuring, results)), stored_name
        )


def _sources(workload: str | Path | tuple[int, int, int] | Sequence[str | Path]) -> list[str]:
    match workload:
        case str() | Path():
            return [str(workload)]
        case (int(), int(), int()):
            return ["x".join(map(str, workload))]
    return list(map(str, workload))


def skipped_text(skipped: Skipped) -> str:
    return f"{skipped.name} ({counted(skipped.calls, 'call')}): {skipped.reason}"


def _without_unfit(work: Plan) -> Plan:
    """Skip each problem for which a user's rules leave no tiling, so that it does not end the whole run."""
    jobs, skipped = [], list(work.skipped)
    for job in work.jobs:
        entry, fitting, reason = job.entry, [], ""
        for target in job.targets:
            try:
                if isinstance(target.kernel, UserKernel):
                    target.kernel.seeds(target.problem, target.soc)
                fitting.append(target)
            except Refused as refusal:
                reason = refusal.reason
        if fitting:
            jobs.append(Job(entry, tuple(fitting)))
        else:
            name = problem_text(entry.problem)
            skipped.append(Skipped(name, entry.usage.calls, reason, entry.total_us, entry.problem))
    return replace(work, jobs=tuple(jobs), skipped=tuple(skipped))
