"""The table of best tilings, and the same view as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from api.context import AppContext
from api.dashboard.pages import Paging, page_router, render
from api.dashboard.roofline import roofline
from api.dashboard.routes.exports import FORMATS, HEADER_KERNELS
from api.dashboard.standings import Standings
from api.dashboard.view import SOURCES, Selection, View
from db import Database, browsing
from db.browsing import UsedAnswer
from search_spaces import InputError
from search_spaces.problem import FIELDS
from tuner.exports.output import spreadsheet_text
from tuner.predictions import Models, is_current

router = page_router()
PAGE_ROWS = 50
_HEAVIEST = 6
_CSV_BATCH = 500
# No column is named `time_us`, so `import` cannot take a prediction from this file for a measurement.
_CSV_HEADER = (
    *("soc", "kernel", *FIELDS, "l2", "tiling", "source", "measured_us", "predicted_us", "stock_us"),
    *("share_of_peak", "calls", "observed_us", "op_type"),
)


@router.get("/")
def table(request: Request, context: AppContext) -> Response:
    standings: Standings = request.app.state.follower.current()
    if not standings:
        return render(request, "welcome.html")
    choices: dict[str, Any] = {"socs": standings.socs, "sources": SOURCES}
    try:
        view = View.parse(request.query_params)
        selection = Selection(standings, view)
    except InputError as error:
        typed = View(**{name: request.query_params.get(name, value) for name, value in vars(View()).items()})
        return render(request, "table.html", 422, view=typed, error=str(error), rows=[], **choices)
    paging = Paging.parse(request.query_params, PAGE_ROWS, len(selection))
    shown = selection.keys(selection.ordered(view.sort, paging.start, paging.stop))
    heaviest = selection.keys(selection.ordered("-total", 0, _HEAVIEST))
    with context.db.read() as connection:
        found = browsing.with_keys(connection, [*shown, *heaviest])
    rows, models = [found[key] for key in shown], Models.load(context.db)
    return render(
        request,
        "table.html",
        view=view,
        error="",
        rows=rows,
        outdated=sum(not is_current(row.answer, models.for_soc(row.answer.target.soc)) for row in rows),
        paging=paging,
        heaviest=[found[key] for key in heaviest],
        totals=selection.totals(),
        is_mixed=selection.is_mixed,
        roofline=roofline(selection, rows) if rows else None,
        formats=FORMATS,
        header_kernels=HEADER_KERNELS,
        **choices,
    )


@router.get("/tilings.csv")
def table_as_csv(request: Request, context: AppContext) -> Response:
    view = View.parse(request.query_params)
    selection = Selection(request.app.state.follower.current(), view)
    return StreamingResponse(
        _csv_parts(context.db, selection, view.sort),
        media_type="text/csv",
        headers={"Content-Disposition": 'attachment; filename="tilings.csv"'},
    )


def _csv_parts(db: Database, selection: Selection, sort: str) -> Iterator[str]:
    yield _csv_text([_CSV_HEADER])
    order = selection.ordered(sort, 0, len(selection))
    for start in range(0, len(order), _CSV_BATCH):
        with db.read() as connection:
            found = browsing.with_keys(connection, selection.keys(order[start : start + _CSV_BATCH]))
        yield _csv_text(map(_csv_row, found.values()))


def _csv_text(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _csv_row(used: UsedAnswer) -> list[object]:
    answer, target = used.answer, used.answer.target
    time_us = round(answer.time_us, 3)
    return [
        target.soc.key,
        target.kernel.name,
        *(getattr(target.problem, name) for name in FIELDS),
        target.l2,
        " ".join(f"{name}={value}" for name, value in (answer.tiling or {}).items()),
        answer.tier,
        *((time_us, None) if answer.source == "measured" else (None, time_us)),
        answer.stock_us and round(answer.stock_us, 3),
        f"{used.share_of_peak:.4g}",
        used.usage.calls,
        used.usage.observed_us,
        spreadsheet_text(used.usage.op_type),
    ]
