"""One loop for every runner."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from db import Answer, Database, answers, winners
from search_spaces import Target
from tuner.cost_model import CostModel
from tuner.runners import Runner
from tuner.runners.model import ModelRunner
from tuner.search.history import failures, read_rows
from tuner.search.settle import settle, unfailed_prediction


@dataclass(frozen=True)
class Budget:
    trials: int = 32
    """Measurements for one problem, over all of its kernels, re-timings included."""
    seed: int = 0


@dataclass(frozen=True)
class Outcome:
    answer: Answer
    trials: int
    notes: tuple[str, ...] = ()


def tune_problem(
    db: Database,
    model: CostModel,
    runner: Runner,
    targets: Sequence[Target],
    budget: Budget,
    *,
    run_id: str | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Tune one problem for the given kernels, store an answer for each, and give the family's pick.

    Each measurement is committed as it arrives. A second call with the same `run_id` resumes the first:
    what that measured counts against the budget, and a result that both calls get is stored once.
    `should_stop` is asked between measurements; the answers are then settled from what is known.
    """
    refusals = {target: reason for target in targets if (reason := runner.refusal(target))}
    with db.read() as connection:
        failed = {target: failures(read_rows(connection, target), runner.toolchain) for target in targets}
    predictions = [unfailed_prediction(model, target, failed[target]) for target in targets]
    with db.write() as connection:
        answers.save(connection, predictions)
        if runner.toolchain:
            winners.mark_stale(connection, targets[0].soc, runner.toolchain)

    notes = [] if runner.name == ModelRunner.name else _refusal_notes(refusals)
    trials = 0
    if measurable := [prediction for prediction in predictions if prediction.target not in refusals]:
        # Optuna and scipy take most of a second to import, which an answer from the model must not pay.
        from tuner.search.run import Run

        run = Run(db, runner, [prediction.target for prediction in measurable], run_id)
        try:
            run.spend(model, measurable, budget.trials, budget.seed, should_stop)
        finally:
            for prediction in measurable:
                settle(db, prediction.target, runner.toolchain)
        trials = run.spent()
        notes += [note for target, progress in run.state().items() for note in progress.notes(target)]

    with db.read() as connection:
        stored = [answers.get(connection, target) for target in targets]
    return Outcome(min(filter(None, stored), key=lambda answer: answer.rank), trials, tuple(notes))


def _refusal_notes(refusals: Mapping[Target, str]) -> list[str]:
    kernels = defaultdict(list)
    for target, reason in refusals.items():
        kernels[reason].append(target.kernel.name)
    return [
        f"{', '.join(names)}: not measured, so the model answers ({reason})"
        for reason, names in kernels.items()
    ]
