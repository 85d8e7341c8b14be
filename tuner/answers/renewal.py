"""Stored answers that can no longer serve, as after a new model or fit, and how to make them again."""

from collections.abc import Callable
from functools import partial

from db import Answer, Database, answer_rows, failed_tilings
from db.answer_rows import AnswerRow
from search_spaces import Soc, Target
from search_spaces.soc import soc_from_key
from tuner.answers.failed import FailedTilings
from tuner.answers.prediction import storable_prediction
from tuner.answers.recording import store_predictions, update_answers
from tuner.answers.resolve import Resolver
from tuner.answers.stored import StoredAnswers, is_current, target_of
from tuner.cost_model.calibrated import Models


def outdated(resolver: Resolver) -> list[AnswerRow]:
    """Give the predictions of an older model or fit."""
    rows = resolver.stored.rows()
    versions = {key: resolver.models.for_soc(soc_from_key(key)).version for key in {row.soc for row in rows}}
    return [row for row in rows if not is_current(row, versions[row.soc])]


def renewal(resolver: Resolver, target: Target) -> Callable[[], Answer | None]:
    """Give the model's share of the work, which any process can do. Its result goes to `store_renewed`."""
    return partial(
        storable_prediction, resolver.models.for_soc(target.soc), target, resolver.failed.of(target)
    )


def store_renewed(db: Database, target: Target, prediction: Answer | None) -> None:
    with db.write() as connection:
        if prediction:
            store_predictions(connection, [prediction])
        else:
            update_answers(connection, [target])


def renew_predictions(db: Database, soc: Soc) -> int:
    """Make the chip's outdated predictions again, under every core limit, and say how many there were."""
    with db.read() as connection:
        stored = StoredAnswers(
            row for row in answer_rows.since(connection, -1) if soc_from_key(row.soc).name == soc.name
        )
        resolver = Resolver(
            stored, FailedTilings(failed_tilings.read(connection, soc=soc.name)), Models.read(connection)
        )
    targets = [target_of(row) for row in outdated(resolver)]
    for target in targets:
        store_renewed(db, target, renewal(resolver, target)())
    return len(targets)
