"""The routes that give tilings: one, a batch, a page or a snapshot; and the demand that they leave."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response

from api.http.context import AppContext
from api.http.errors import Busy, json_response
from api.http.heavy import while_connected
from api.lookup.lookups import AppLookups, Lookups
from api.lookup.question import Question, parse_soc
from api.routes import forms
from db import Answer, answer_rows, demand
from search_spaces import FieldError, InputError, Soc, kernels_named
from search_spaces.problem import CHOICES, MAX_DIMENSION
from search_spaces.values import parse_choice, parse_int
from tuner.answers.layers import RangeAnswers
from tuner.answers.stored import may_serve

_BATCH_LANES = 4
"""How many places in the queue of misses one batch may hold."""
_ITEMS_AT_ONCE = 8
_DATABASE_DOWN = {"description": "The database is out of reach."}
_BUSY = {"description": "Too much is waiting for the model."}

_Count = tuple[Question, Answer | None, int]

router = APIRouter(prefix="/v1", tags=["lookups"])


@router.get(
    "/tiling",
    response_model=forms.TilingAnswer,
    responses={422: {"description": "The field in `loc` is invalid or unknown."}, 429: _BUSY},
    openapi_extra={"parameters": forms.QUESTION_PARAMETERS},
)
async def get_tiling(request: Request, lookups: AppLookups) -> Response:
    """The best known tiling for one problem."""
    question = Question.from_query(request.scope["query_string"])
    try:
        answer = await lookups.answer(question)
    except Busy:
        lookups.count(question, None)
        raise
    lookups.count(question, answer)
    return json_response(answer.to_json(native=question.native))


@router.get(
    "/ranges",
    response_model=forms.Ranges,
    responses={202: {"description": "With `Prefer: respond-async`: ask again shortly."}, 429: _BUSY},
    openapi_extra={"parameters": forms.QUESTION_PARAMETERS},
)
async def get_ranges(
    request: Request, lookups: AppLookups, prefer: Annotated[str, Header()] = ""
) -> Response:
    """The ranges of M of one layer, for the span that holds `m`: 1 to 512, 513 to 4,096, or the rest."""
    question = Question.from_query(request.scope["query_string"])
    if not lookups.layers.has_ranges(question):
        return json_response(
            {"first_m": 1, "ranges": [{"last_m": MAX_DIMENSION, "kernel": None, "tiling": None}]}
        )
    if "respond-async" in prefer and not isinstance(lookups.layers.start(question), RangeAnswers):
        return json_response({"detail": "they are being worked out"}, 202, {"Retry-After": "1"})
    try:
        cover = (await lookups.layers.ranges(question)).cover
    except Busy:
        lookups.count(question, None, 0)
        raise
    ranges = [vars(each) | {"kernel": each.kernel and each.kernel.name} for each in cover.ranges]
    return json_response({"first_m": cover.first_m, "ranges": ranges})


@router.post("/tilings/batch", response_model=forms.BatchResults)
async def get_tilings(batch: forms.Batch, request: Request, lookups: AppLookups) -> Response:
    """An answer or an error for each problem, in their order. It is a read, and needs no token."""
    for name in request.query_params:
        raise FieldError(name[:60], "belongs in the body: this route takes no query parameter")
    defaults = batch.model_dump(exclude={"problems", "count"}, exclude_none=True)
    results: list[object] = [None] * len(batch.problems)
    waiting = enumerate(batch.problems)
    counts: list[_Count] = []

    async def lane() -> None:
        for place, item in waiting:
            results[place] = await _result(lookups, defaults, item, counts)
            await _let_others_run(place)

    await while_connected(request, asyncio.gather(*(lane() for _ in range(_BATCH_LANES))))
    # Not before: a client that has given up sends its counts again.
    for question, answer, calls in counts:
        lookups.count(question, answer, calls if batch.count else 0)
    return json_response({"results": results})


async def _let_others_run(place: int) -> None:
    """Yield now and then, or a list of stored answers would hold the loop from end to end."""
    if place % _ITEMS_AT_ONCE == 0:
        await asyncio.sleep(0)


def _parse_item(defaults: Mapping[str, object], item: object) -> tuple[Question, int]:
    """Give a listed problem's question and its calls."""
    if not isinstance(item, dict):
        raise InputError("a problem is an object, with the parameters of GET /v1/tiling")
    calls = parse_int("calls", item.pop("calls", 1))
    if not 1 <= calls <= MAX_DIMENSION:
        raise FieldError("calls", f"must be from 1 to {MAX_DIMENSION:,}")
    return Question.from_json({**defaults, **item}), calls


async def _result(
    lookups: Lookups, defaults: Mapping[str, object], item: object, counts: list[_Count]
) -> dict[str, Any]:
    try:
        question, calls = _parse_item(defaults, item)
        try:
            answer = await lookups.answer(question)
        except Busy:
            counts.append((question, None, calls))
            raise
        counts.append((question, answer, calls))
        return answer.to_json(native=question.native)
    except (InputError, Busy) as error:
        field = error.field if isinstance(error, FieldError) else None
        return {
            "error": {
                "status": 429 if isinstance(error, Busy) else 422,
                "field": field,
                "message": str(error),
            }
        }


@router.get("/tilings", response_model=forms.TilingPage, responses={503: _DATABASE_DOWN})
def list_tilings(
    query: Annotated[forms.ListQuery, Query()], context: AppContext, lookups: AppLookups
) -> Response:
    """Stored answers in key order: one for each kernel that a problem was tuned for."""
    plain = query.model_dump(include={"l2", "source", "stale", "m", "n", "k"}, exclude_none=True)
    among: dict[str, Sequence[object]] = {name: [value] for name, value in plain.items()}
    if soc := _any_soc(query):
        among["soc"] = [soc.key]
    if query.kernel:
        among["kernel"] = [kernel.name for kernel in kernels_named(query.kernel)]
    if query.dtype:
        among["dtype"] = [parse_choice("dtype", query.dtype, CHOICES["dtype"])]
    with context.db.read() as connection:
        found, total = answer_rows.page(connection, among, query.offset, query.limit)
    failed = lookups.index.resolver.failed
    found = [each for each in found if may_serve(each.target, each.tiling, failed.of(each.target))]
    return json_response({"items": [answer.to_json() for answer in found], "total": total})


@router.get("/snapshot", responses={304: {"description": "The ETag is still current."}, 429: _BUSY})
async def get_snapshot(
    request: Request,
    query: Annotated[forms.SnapshotQuery, Query()],
    lookups: AppLookups,
    if_none_match: Annotated[str, Header()] = "",
) -> Response:
    """A SoC's answers, fallbacks and ranges of tuned layers, for a client to answer from."""
    soc = parse_soc(query.model_dump())
    snapshot = await while_connected(request, lookups.snapshots.of(soc, with_ranges=query.ranges))
    headers = {"ETag": snapshot.etag, "Cache-Control": "no-cache"}
    if {snapshot.etag, "*"} & {tag.strip().removeprefix("W/") for tag in if_none_match.split(",")}:
        return Response(status_code=304, headers=headers)
    return Response(snapshot.body, headers=headers, media_type="application/json")


@router.get("/demand", response_model_exclude_none=True, responses={503: _DATABASE_DOWN})
def list_demand(query: Annotated[forms.DemandQuery, Query()], context: AppContext) -> forms.DemandList:
    """What was asked for and has not been measured, with the most time at stake first."""
    with context.db.read() as connection:
        found = demand.most_at_stake(connection, _any_soc(query), query.limit)
    return forms.DemandList(items=[_wanted(item) for item in found])


@router.post("/demand", status_code=204)
async def add_demand(report: forms.DemandReport, lookups: AppLookups) -> None:
    """Counts calls that a client answered by itself, and gives no answers. Invalid problems are left out."""
    defaults = report.model_dump(exclude={"problems", "id"}, exclude_none=True)
    parse_soc(defaults)
    for place, item in enumerate(report.problems if lookups.demand.is_new(report.id) else ()):
        with suppress(InputError):
            lookups.count_local(*_parse_item(defaults, item))
        await _let_others_run(place)


def _wanted(item: demand.Demand) -> forms.Wanted:
    return forms.Wanted(
        soc=item.soc.name,
        kernel=item.kernel,
        problem=item.problem.to_fields(),
        l2=item.l2,
        max_cores=None if item.soc.key == item.soc.name else item.soc.cube_cores,
        calls=item.calls,
        at_stake_us=round(item.at_stake_us, 3),
    )


def _any_soc(query: forms.DemandQuery) -> Soc | None:
    return parse_soc(query.model_dump()) if query.soc or query.max_cores else None
