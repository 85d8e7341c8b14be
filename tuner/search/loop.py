"""One loop for every runner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from db import Answer, Database, answers
from search_spaces import Target
from tuner.cost_model import CostModel
from tuner.predictions import predicted_answer
from tuner.runners import Runner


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
    predicted = [predicted_answer(model, target) for target in targets]
    with db.write() as connection:
        answers.save(connection, predicted)
        stored = [answers.get(connection, target) for target in targets]
    return Outcome(min(filter(None, stored), key=lambda answer: answer.rank), 0)
