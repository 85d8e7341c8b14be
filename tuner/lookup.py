"""One answer for a problem, from the database where it has one."""

from collections.abc import Sequence

from db import Answer, Database, answers
from search_spaces import Target
from tuner.predictions import Models, is_current, predicted_answer


def lookup(db: Database, targets: Sequence[Target]) -> Answer:
    """The best of one problem's targets. Nothing is stored."""
    model = Models.load(db).for_soc(targets[0].soc)
    with db.read() as connection:
        stored = {target: answers.get(connection, target) for target in targets}
    found = [answer for answer in stored.values() if answer and is_current(answer, model)]
    if not any(answer.source == "measured" for answer in found):
        known = {answer.target for answer in found}
        found += [predicted_answer(model, target) for target in targets if target not in known]
    return min(found, key=lambda answer: answer.rank)
