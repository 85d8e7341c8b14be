"""One loop for every runner."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from db import Answer, Database
from search_spaces import Refused, Target
from tuner.answers import Resolver, lookup
from tuner.answers.prediction import predicted_answer
from tuner.answers.recording import store_predictions
from tuner.cost_model import CostModel
from tuner.runners import Runner
from tuner.search.budget import Budget


@dataclass(frozen=True)
class Outcome:
    answer: Answer
    trials: int
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, answer: Answer, trials: int = 0, notes: Sequence[str] = ()) -> "Outcome":
        """Add the answer's own note to those of the search."""
        return cls(answer, trials, (*notes, *filter(None, [answer.note])))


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

    Each measurement is committed as it arrives, with the answers that follow from it.
    A second call with the same `run_id` resumes the first:
    what that measured counts against the budget, and a result that both calls get is stored once.
    `should_stop` is asked between measurements.
    """
    refusals = {target: reason for target in targets if (reason := runner.refusal(target))}
    failed = Resolver.load(db, targets[0].soc, targets[0].problem).failed
    predictions, exhausted = [], []
    for target in targets:
        try:
            predictions.append(predicted_answer(model, target, failed.of(target)))
        except Refused:
            if not runner.runs_commands:
                raise
            # Where all of a user's tilings failed, the host was probably at fault, and may be mended by now.
            exhausted.append(predicted_answer(model, target))
    with db.write() as connection:
        store_predictions(connection, [each for each in predictions if each.target.has_model])

    notes = _refusal_notes(refusals) if runner.measures else []
    trials = 0
    if measurable := [each for each in (*predictions, *exhausted) if each.target not in refusals]:
        # Optuna and scipy take most of a second to import, which an answer from the model must not pay.
        from tuner.search.run import Run

        run = Run(db, runner, [prediction.target for prediction in measurable], run_id)
        run.spend(model, measurable, budget, should_stop)
        trials = run.spent()
        for target, progress in run.state().items():
            notes += [*runner.cautions(target), *progress.notes(target, runner)]

    return Outcome.of(lookup(db, targets), trials, notes)


def _refusal_notes(refusals: Mapping[Target, str]) -> list[str]:
    kernels = defaultdict(list)
    for target, reason in refusals.items():
        answers = "the model answers" if target.has_model else "it has no time"
        kernels[f"not measured, so {answers} ({reason})"].append(target.kernel.name)
    return [f"{', '.join(names)}: {text}" for text, names in kernels.items()]
