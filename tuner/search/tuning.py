"""Tunes a workload in this process, or on all of this host's cores when only the model is needed."""

from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from itertools import chain

from db import Database
from db.answer_rows import AnswerRow
from tuner.answers import Resolver
from tuner.answers.prediction import predicted_answer
from tuner.answers.recording import measured_among, store_predictions
from tuner.answers.stored import StoredAnswers
from tuner.cost_model.calibrated import Models
from tuner.runners import Runner
from tuner.runners.processes import ctrl_c_held, process_pool, usable_cores
from tuner.search import Budget, Outcome, tune_problem
from tuner.workloads import Job

_JOBS_PER_PROCESS = 128
"""Fewer than this are done sooner than a process starts."""
_JOBS_PER_COMMIT = 16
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
        """Give calls times the profiled time, or the tuned one where there is no profile."""
        use = self.job.entry.usage
        return use.calls * use.observed_us if use.observed_us else self.total_us


def tune_jobs(db: Database, runner: Runner, jobs: Sequence[Job], budget: Budget) -> Iterator[Tuned]:
    """Tune the jobs in order. Each is stored before it is given, so an interrupted run keeps those."""
    models = Models.load(db)
    if runner.measures:
        yield from (_tune(db, models, runner, budget, job) for job in jobs)
        return
    chunks = [jobs[start : start + _JOBS_PER_COMMIT] for start in range(0, len(jobs), _JOBS_PER_COMMIT)]
    predict = partial(_predict, db, models, runner, budget)
    processes = min(usable_cores(), len(jobs) // _JOBS_PER_PROCESS, _MOST_PROCESSES)
    if processes < 2:
        yield from chain.from_iterable(map(predict, chunks))
        return
    pool = process_pool(processes)
    try:
        with ctrl_c_held():
            results = pool.map(predict, chunks)
        yield from chain.from_iterable(results)
    except BrokenProcessPool:
        raise ChildProcessError("a tuning process was killed; the finished problems are stored") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _predict(
    db: Database, models: Models, runner: Runner, budget: Budget, jobs: Sequence[Job]
) -> list[Tuned]:
    """Answer jobs by the model. Those on which nothing stored can bear share one read and one write."""
    with db.read() as connection:
        measured = measured_among(connection, [target for job in jobs for target in job.targets])
    plain = {
        t
        for job in jobs
        if all(t.has_model and t.soc.key == t.soc.name and t not in measured for t in job.targets)
        for t in job.targets
    }
    predictions = [
        predicted_answer(models.for_soc(t.soc), t) for job in jobs for t in job.targets if t in plain
    ]
    with db.write() as connection:
        store_predictions(connection, predictions)
    resolver = Resolver(StoredAnswers(map(AnswerRow.of, predictions)), models=models)
    return [
        Tuned(job, Outcome.of(resolver.resolve(job.targets)))
        if job.targets[0] in plain
        else _tune(db, models, runner, budget, job)
        for job in jobs
    ]


def _tune(db: Database, models: Models, runner: Runner, budget: Budget, job: Job) -> Tuned:
    soc = job.targets[0].soc
    return Tuned(job, tune_problem(db, models.for_soc(soc), runner, job.targets, budget))
