"""Tunes a workload in this process, or on all of this host's cores when only the model is needed."""

from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial

from db import Database
from tuner.cost_model.calibrated import Models
from tuner.runners import Runner
from tuner.runners.processes import ctrl_c_held, process_pool, usable_cores
from tuner.search import Budget, Outcome, tune_problem
from tuner.workloads import Job

_JOBS_PER_PROCESS = 32
"""Fewer than this are done sooner than a process starts."""
_JOBS_PER_TRIP = 8
_MOST_PROCESSES = 64


@dataclass(frozen=True)
class Tuned:
    job: Job
    outcome: Outcome

    @property
    def total_us(self) -> float:
        return self.job.entry.usage.calls * self.outcome.answer.time_us

    @property
    def at_stake_us(self) -> float:
        """Calls times the profiled time, or the tuned one where there is no profile."""
        use = self.job.entry.usage
        return use.calls * use.observed_us if use.observed_us else self.total_us


def tune_jobs(db: Database, runner: Runner, jobs: Sequence[Job], budget: Budget) -> Iterator[Tuned]:
    """In the jobs' order. Each is stored before it is given, so an interrupted run keeps what it finished."""
    models = Models.load(db)
    processes = min(usable_cores(), len(jobs) // _JOBS_PER_PROCESS, _MOST_PROCESSES)
    if processes < 2 or runner.measures:
        yield from (_tune(db, models, runner, budget, job) for job in jobs)
        return
    pool = process_pool(processes)
    try:
        with ctrl_c_held():
            results = pool.map(partial(_tune, db, models, runner, budget), jobs, chunksize=_JOBS_PER_TRIP)
        yield from results
    except BrokenProcessPool:
        raise ChildProcessError("a tuning process was killed; the finished problems are stored") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _tune(db: Database, models: Models, runner: Runner, budget: Budget, job: Job) -> Tuned:
    soc = job.targets[0].soc
    return Tuned(job, tune_problem(db, models.for_soc(soc), runner, job.targets, budget))
