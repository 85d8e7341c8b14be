"""The pages at `/`: drawn on the server, plots included, with one small script and no outside request."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi.staticfiles import StaticFiles

from api.dashboard.answer_table import LiveAnswerTable
from api.dashboard.refusals import fault_page
from api.dashboard.routes import (
    campaigns,
    data,
    exports,
    model,
    new_campaign,
    problem,
    ranges,
    report,
    signin,
    table,
    what_if,
)
from api.http.heavy import ShortQueue


def install(app: FastAPI) -> None:
    """Add the pages and their static files."""
    app.state.answer_table = LiveAnswerTable(app.state.context.db)
    app.state.previews = {}
    app.state.exports = ShortQueue("exports", running=1, waiting=3)
    app.state.reports = ShortQueue("reports", running=1, waiting=3)
    app.state.slow_pages = ShortQueue("pages", running=4, waiting=16)
    pages = APIRouter(lifespan=_read_answers)
    for page in (
        table,
        exports,
        problem,
        ranges,
        what_if,
        report,
        new_campaign,
        campaigns,
        model,
        data,
        signin,
    ):
        pages.include_router(page.router)
    app.include_router(pages)
    app.add_exception_handler(Exception, fault_page)
    app.mount("/assets", StaticFiles(packages=[(__name__, "static")]))


@asynccontextmanager
async def _read_answers(app: FastAPI) -> AsyncIterator[None]:
    """Read them at start-up, so that the first visitor does not wait for it, nor slow the lookups down."""
    await run_in_threadpool(app.state.answer_table.current)
    yield
