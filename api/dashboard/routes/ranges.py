"""The ranges of M of one layer, as the service gives them to its clients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from fastapi import Request, Response

from api.dashboard.links import parse_targets
from api.dashboard.pages import SLOW_PAGE, page_router, render
from api.lookup.lookups import AppLookups
from api.lookup.question import Question
from db import Answer
from search_spaces import Problem
from search_spaces.kinds import largest_m
from search_spaces.registry import DEFAULT_FAMILY
from tuner.answers.layers import RangeAnswers
from tuner.answers.ranges import span_of, spans_of

router = page_router()


@dataclass(frozen=True)
class Row:
    first_m: int
    last_m: int
    answer: Answer | None
    """The answer at `first_m`, or None in a gap."""


@router.get("/ranges", dependencies=SLOW_PAGE)
async def ranges(request: Request, lookups: AppLookups) -> Response:
    target = parse_targets(request.query_params)[0]
    kernel = (request.query_params.get("kernel") or DEFAULT_FAMILY).strip().lower()
    question = Question(target.soc, kernel, target.problem, target.l2, native=False)
    found = await lookups.layers.ranges(question) if lookups.layers.has_ranges(question) else None
    return render(
        request,
        "ranges.html",
        target=target,
        kernel=kernel,
        rows=list(_rows(found, target.problem)) if found else [],
        spans=spans_of(target),
        span=span_of(target.problem.m),
        largest_m=largest_m(target.problem),
    )


def _rows(found: RangeAnswers, problem: Problem) -> Iterator[Row]:
    first_m = found.cover.first_m
    for each in found.cover.ranges:
        if first_m <= largest_m(problem):
            yield Row(first_m, each.last_m, found.answer(replace(problem, m=first_m)))
        first_m = each.last_m + 1
