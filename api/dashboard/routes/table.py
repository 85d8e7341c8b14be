"""The table of best tilings, and the same view as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from api.dashboard import outdated
from api.dashboard.answer_table import AnswerTable
from api.dashboard.labels import error_text
from api.dashboard.limits import limits_us
from api.dashboard.pages import SLOW_PAGE, Paging, attachment, page_router, render
from api.dashboard.roofline import roofline
from api.dashboard.routes.exports import FORMATS
from api.dashboard.view import SOURCES, Selection, View
from api.http.context import AppContext
from db import Database, browsing, workloads
from db.browsing import Key, UsedAnswer
from db.usage import Usage
from search_spaces import KERNELS, FieldError, InputError
from search_spaces.problem import FIELDS
from search_spaces.soc import soc_from_key
from search_spaces.values import shown
from tuner import campaigns
from tuner.campaigns.progress import find
from tuner.cost_model.calibrated import Models
from tuner.formats.sheets import spreadsheet_text

router = page_router()
PAGE_ROWS = 50
_Used = dict[tuple[str, str], Usage]
_HEAVIEST = 6
_CSV_BATCH = 500
# No column is named `time_us`, so `import` cannot take a prediction from this file for a measurement.
_CSV_HEADER = (
    *("soc", "kernel", *FIELDS, "l2", "tiling", "source", "measured_us", "predicted_us", "stock_us"),
    *("share_of_peak", "calls", "observed_us", "op_type"),
    *("gain", "share_of_bandwidth", "low_us", "high_us", "note"),
)


@router.get("/")
def table(request: Request, context: AppContext) -> Response:
    answer_table: AnswerTable = request.app.state.answer_table.current()
    if not answer_table:
        return render(request, "welcome.html")
    with context.db.read() as connection:
        names = sorted({each.name for each in workloads.listed(connection)})
    choices: dict[str, Any] = {"socs": answer_table.socs, "sources": SOURCES, "workloads": names}
    try:
        view = View.parse(request.query_params)
        selection, used = _select(context.db, answer_table, view)
    except InputError as error:
        typed = View(**{name: request.query_params.get(name, value) for name, value in vars(View()).items()})
        return render(request, "table.html", 422, view=typed, error=error_text(error), rows=[], **choices)
    paging = Paging.parse(request.query_params, PAGE_ROWS, len(selection))
    places = (
        selection.ordered(view.sort, paging.start, paging.stop),
        selection.ordered("-total", 0, _HEAVIEST),
    )
    on_page, heaviest = map(selection.keys, places)
    found = _read(context.db, [*on_page, *heaviest], used)
    rows, models = [found[key] for key in on_page if key in found], Models.load(context.db)
    return render(
        request,
        "table.html",
        view=view,
        error="",
        rows=rows,
        is_outdated=partial(outdated.is_outdated, models),
        outdated=outdated.count_outdated(models, selection),
        paging=paging,
        heaviest=[found[key] for key in heaviest if key in found],
        totals=selection.totals(),
        is_mixed=selection.is_mixed,
        any_l2=set() if view.l2 else set().union(*map(selection.of_any_l2, places)),
        roofline=roofline(selection, rows) if rows else None,
        formats=FORMATS,
        header_kernels=[name for name, kernel in KERNELS.items() if not kernel.header_refusal],
        **choices,
    )


@router.get("/tilings.csv", dependencies=SLOW_PAGE)
def table_as_csv(request: Request, context: AppContext) -> Response:
    view = View.parse(request.query_params)
    selection, used = _select(context.db, request.app.state.answer_table.current(), view)
    return StreamingResponse(
        _csv_parts(context.db, selection, view.sort, used),
        media_type="text/csv",
        headers=attachment("tilings.csv"),
    )


def _select(db: Database, answer_table: AnswerTable, view: View) -> tuple[Selection, _Used]:
    """Give the view's rows and, where it names a workload, that workload's own calls."""
    if view.campaign:
        with db.read() as connection:
            campaign = find(connection, int(view.campaign))
        problems = campaigns.problem_keys(db, campaign.id)
        answer_table = answer_table.of_campaign(campaign.soc, problems, campaign.kernel, campaign.l2)
    if not view.workload:
        return Selection(answer_table, view), {}
    with db.read() as connection:
        socs = [each.soc for each in workloads.listed(connection) if each.name == view.workload]
        if not socs:
            raise FieldError("workload", f"there is none named {shown(view.workload)}")
        by_soc = {soc: workloads.usage_in(connection, soc_from_key(soc), view.workload) for soc in socs}
    used = {(soc, problem): use for soc, uses in by_soc.items() for problem, use in uses.items()}
    return Selection(answer_table.of_workload(used), view), used


def _read(db: Database, keys: list[Key], used: _Used) -> dict[Key, UsedAnswer]:
    with db.read() as connection:
        found = browsing.with_keys(connection, keys)
    return {key: replace(row, usage=used.get(key[:2], row.usage)) for key, row in found.items()}


def _csv_parts(db: Database, selection: Selection, sort: str, used: _Used) -> Iterator[str]:
    yield _csv_text([_CSV_HEADER])
    order, models = selection.ordered(sort, 0, len(selection)), Models.load(db)
    for start in range(0, len(order), _CSV_BATCH):
        found = _read(db, selection.keys(order[start : start + _CSV_BATCH]), used)
        yield _csv_text(_csv_row(row, models) for row in found.values())


def _csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _csv_row(used: UsedAnswer, models: Models) -> list[object]:
    answer, target = used.answer, used.answer.target
    time_us = round(answer.time_us, 3)
    of_peak, of_bandwidth = (
        f"{limit_us / answer.time_us:.4g}" if limit_us else None
        for limit_us in limits_us(target.soc, target.problem)
    )
    return [
        target.soc.key,
        target.kernel.name,
        *(getattr(target.problem, name) for name in FIELDS),
        target.l2,
        " ".join(f"{name}={value}" for name, value in (answer.tiling or {}).items()),
        answer.tier,
        *((time_us, None) if answer.source == "measured" else (None, time_us)),
        answer.stock_us and round(answer.stock_us, 3),
        of_peak,
        used.usage.calls,
        used.usage.observed_us,
        spreadsheet_text(used.usage.op_type),
        answer.stock_us and round(answer.stock_us / answer.time_us, 3),
        of_bandwidth,
        *(end_us and round(end_us, 3) for end_us in (answer.low_us, answer.high_us)),
        outdated.NOTE if outdated.is_outdated(models, answer) else spreadsheet_text(answer.note),
    ]
