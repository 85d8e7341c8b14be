"""One problem's measurements: batch after batch, each result committed as it arrives."""

import hashlib
import json
import operator
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from db import Answer, Database, Measurement, Status, run_trials
from search_spaces import InputError, Target, Tiling
from search_spaces.wording import problem_text
from tuner.answers import record
from tuner.answers.evidence import Key, Results, key_of
from tuner.cost_model import CostModel
from tuner.runners import Runner
from tuner.search.budget import Budget
from tuner.search.candidates import Candidates, gather
from tuner.search.planner import Pick, Planner
from tuner.search.progress import Progress, failure_text


class Run:
    """The database is read again before each batch, so it sees what a twin of this run has measured."""

    def __init__(self, db: Database, runner: Runner, targets: Sequence[Target], run_id: str | None) -> None:
        self._db, self._runner, self._targets = db, runner, targets
        t = targets[0]
        self._id = _digest(run_id or uuid.uuid4().hex, t.soc.key, t.kernel.family, t.problem.key, t.l2)
        self._asked: dict[Target, set[tuple[Key, int]]] = defaultdict(set)

    def spend(
        self, model: CostModel, predictions: Sequence[Answer], budget: Budget, should_stop: Callable[[], bool]
    ) -> None:
        """Measure until the budget is spent or nothing is worth a trial.

        Raises `InputError` where a user's commands fail on the stock tiling, or on all that were tried.
        """
        gathered = (gather(self._db, model, self._runner, prediction) for prediction in predictions)
        kernels = list(filter(None, gathered))
        if not kernels or should_stop():
            return
        if self._runner.runs_commands:
            for kernel in kernels:
                self._prove_stock(kernel.target)
        if self._search(model, kernels, budget, should_stop) and self._runner.runs_commands:
            for target, progress in self.state().items():
                if progress.last_faults and not progress.timed:
                    latest = max(progress.last_faults.values(), key=lambda row: row.created_at)
                    raise _stopped(target, "every tiling that was tried", latest)

    def _search(
        self, model: CostModel, kernels: list[Candidates], budget: Budget, should_stop: Callable[[], bool]
    ) -> bool:
        """Measure batch after batch. Say False where it was told to stop."""
        planner = None
        # A batch that gets no answer spends nothing, so the budget alone would not end this.
        for _ in range(2 * budget.trials):
            if should_stop():
                return False
            state = self.state()
            wider = [kernel.widened(model, state[kernel.target].timed) for kernel in kernels]
            if planner is None or any(map(operator.is_not, wider, kernels)):
                kernels, planner = wider, Planner(wider, budget, self._runner)
            batch = planner.next_batch(state, self.spent())
            if not batch:
                break
            for target, tilings in _by_target(batch).items():
                if not self._measure(target, tilings, state[target], should_stop):
                    return False
        return True

    def _prove_stock(self, target: Target) -> None:
        """Measure the stock tiling alone and first. If that fails, the commands are broken, not a tiling."""
        stock, before = target.stock(), self.state()[target]
        if stock is None or target.violations(stock) or before.times_measured(stock):
            return
        for result in self._runner.measure(target, [stock]):
            self._commit(target, result, 0)
            if result.status != Status.OK:
                raise _stopped(target, "the stock tiling", result)

    def spent(self) -> int:
        with self._db.read() as connection:
            return run_trials.count(connection, self._id)

    def state(self) -> dict[Target, Progress]:
        with self._db.read() as connection:
            state = {t: Progress.of(t, Results.read(connection, t), self._runner) for t in self._targets}
        return {target: progress.after(self._asked[target]) for target, progress in state.items()}

    def _measure(
        self, target: Target, tilings: list[Tiling | None], before: Progress, should_stop: Callable[[], bool]
    ) -> bool:
        """Measure and commit one batch. Say False where it was told to stop."""
        answered = []
        for result in self._runner.measure(target, tilings, before.best_us):
            if result.tiling in tilings:
                answered.append(result.tiling)
                self._commit(target, result, before.times_measured(result.tiling))
            else:  # It came with another result, and cost no trial.
                with self._db.write() as connection:
                    record(connection, [result])
            if should_stop():
                return False
        # What a runner left out of a batch that it did start on may be asked for again.
        self._asked[target].update((key_of(t), before.times_measured(t)) for t in answered or tilings)
        return True

    def _commit(self, target: Target, result: Measurement, repeat: int) -> None:
        trial = _digest(self._id, target.kernel.name, key_of(result.tiling), repeat, self._runner.toolchain)
        if not self._runner.replays:
            # With the status, so that a resumed run keeps its timing of what failed in an outage.
            fingerprint, toolchain = _digest(trial, result.status), self._runner.toolchain or result.toolchain
            result = replace(result, fingerprint=fingerprint, toolchain=toolchain)
        with self._db.write() as connection:
            record(connection, [result])
            run_trials.add(connection, self._id, trial)


def _stopped(target: Target, what: str, failure: Measurement) -> InputError:
    where = f"{target.kernel.name} on {problem_text(target.problem)}"
    return InputError(f"{where}: {what} failed, so tuning stopped: {failure_text(failure)}")


def _by_target(batch: Sequence[Pick]) -> dict[Target, list[Tiling | None]]:
    groups = defaultdict(list)
    for target, tiling in batch:
        groups[target].append(tiling)
    return groups


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
