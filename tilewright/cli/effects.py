"""What forgetting or restoring changes, as text and as JSON."""

import json
from dataclasses import asdict
from typing import Any

from db.answer_rows import AnswerRow
from db.answers import NO_TIME
from search_spaces.wording import counted, problem_text, time_text
from tuner.care.forgetting import AnswerChange, Effect

_LISTED = 20


def effect_lines(effect: Effect, verb: str) -> list[str]:
    rows = effect.rows
    lines = [
        f"{verb} {'; '.join(effect.subjects)}.",
        f"That affects {counted(rows.withdrawn + rows.restored, 'measurement')}, "
        f"and changes {counted(len(effect.answers), 'answer')}.",
        *map(_change_text, effect.answers[:_LISTED]),
    ]
    if len(effect.answers) > _LISTED:
        lines.append(f"  and {len(effect.answers) - _LISTED:,} more")
    for soc in rows.fits_withdrawn:
        lines.append(
            f"The calibration of {soc} rests on them and goes too: run `tilewright calibrate` again."
        )
    lines += [f"The calibration of {soc} comes back with them." for soc in rows.fits_restored]
    return lines + effect.notes


def effect_json(effect: Effect) -> dict[str, Any]:
    answers = [
        {
            "soc": change.target.soc.name,
            "kernel": change.target.kernel.name,
            "problem": change.target.problem.to_fields(),
            "l2": change.target.l2,
            "before": _answer_json(change.before),
            "after": _answer_json(change.after),
        }
        for change in effect.answers
    ]
    return {"subjects": effect.subjects, **asdict(effect.rows), "answers": answers, "notes": effect.notes}


def _change_text(change: AnswerChange) -> str:
    t = change.target
    subject = f"{problem_text(t.problem)}, {t.kernel.name}, {t.soc.key}, {t.l2}"
    before, after = _answer_text(change.before), _answer_text(change.after)
    if change.before and change.after and change.before.tiling == change.after.tiling:
        after += ", with the same tiling"
    elif before == after:
        after += ", with another tiling"
    return f"  {subject}: {before} -> {after}"


def _answer_text(row: AnswerRow | None) -> str:
    if row is None:
        return "no answer"
    if row.time_us == NO_TIME:
        return "not measured"
    kind = "predicted" if row.source != "measured" else "stale" if row.stale else "measured"
    return f"{time_text(row.time_us)} us {kind}"


def _answer_json(row: AnswerRow | None) -> dict[str, Any] | None:
    if row is None:
        return None
    time_us = None if row.time_us == NO_TIME else round(row.time_us, 3)
    tiling = row.tiling and json.loads(row.tiling)
    return {"tiling": tiling, "source": row.source, "stale": row.stale, "time_us": time_us}
