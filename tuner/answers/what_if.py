"""The tiling that a user wants explained."""

import json
import re
from collections.abc import Sequence

from db import Database
from search_spaces import FieldError, Target, Tiling
from search_spaces.values import shown
from tuner.answers.prediction import predicted_answer
from tuner.answers.resolve import Resolver


def chosen_tiling(db: Database, targets: Sequence[Target], text: str) -> tuple[Target, Tiling]:
    """Give the best known tiling, `stock`, or the given knobs over the stock ones; always a legal one.

    In a family, knobs go to the kernel of the best answer, or else to the first that can run them. The stock
    tiling of a CANN operator is the one that its open source would choose.
    """
    resolver = Resolver.load(db, targets[0].soc, targets[0].problem)
    best = resolver.resolve(targets)
    target = best.target
    # Where CANN's own choice won, there is no tiling on record, so the model's best stands in.
    model = resolver.models.for_soc(target.soc)
    known = best.tiling or predicted_answer(model, target, resolver.failed.of(target)).tiling or {}
    if not text.strip():
        return target, known
    values = {} if text.strip().lower() == "stock" else _knob_values(text)
    errors = []
    for candidate in sorted(targets, key=lambda other: other != target):
        try:
            return candidate, _legal_tiling(candidate, values, known)
        except FieldError as error:
            errors.append(error)
    raise errors[0]


def _legal_tiling(target: Target, values: dict[str, object], best: Tiling) -> Tiling:
    kernel = target.kernel
    if unknown := [name for name in values if name not in kernel.knob_names]:
        raise FieldError(
            "tiling", f"{kernel.name} has no knob {shown(unknown[0])}: {', '.join(kernel.knob_names)}"
        )
    if target.stock() is None:
        start = best if values else kernel.estimated_stock(target.problem, target.soc).tiling
        if start is None:
            raise FieldError("tiling", f"the stock tiling of {kernel.name} is not known")
        values = {**start, **values}
    tiling = kernel.parse_tiling(target.problem, target.soc, values)
    if broken := target.violations(tiling):
        rules = "; ".join(f"{name} ({text})" for name, text in broken.items())
        raise FieldError("tiling", f"is illegal for {kernel.name}: it breaks {rules}")
    return tiling


def _knob_values(text: str) -> dict[str, object]:
    if text.lstrip().startswith("{"):
        try:
            return dict(json.loads(text))
        except ValueError as error:
            raise FieldError("tiling", f"is not valid JSON: {error}") from None
    pairs = [pair.partition("=") for pair in re.split(r"[,\s]+", text) if pair]
    for name, _, value in pairs:
        if not value:
            raise FieldError("tiling", f"{shown(name)} is not of the form knob=value")
    return {name: value for name, _, value in pairs}
