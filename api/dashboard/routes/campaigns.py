"""Campaigns and workers as they stand, and the buttons that act on them."""

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from api.dashboard.pages import page_router, render
from api.http.context import AppContext
from api.http.session import TrustedForm
from db import demand
from search_spaces.values import parse_int
from tuner import campaigns

router = page_router()
_PAGE_CAMPAIGNS = 20
_DEMAND_SHOWN = 8


@router.get("/campaigns")
def overview(request: Request, context: AppContext) -> Response:
    page = min(max(1, parse_int("page", request.query_params.get("page") or 1)), 10**6)
    found = campaigns.list_campaigns(context.db, _PAGE_CAMPAIGNS + 1, (page - 1) * _PAGE_CAMPAIGNS)
    with context.db.read() as connection:
        wanted = demand.most_at_stake(connection, limit=_DEMAND_SHOWN)
    return render(
        request,
        "campaigns.html",
        campaigns=found[:_PAGE_CAMPAIGNS],
        page=page,
        has_older=len(found) > _PAGE_CAMPAIGNS,
        workers=campaigns.workers(context.db),
        demand=wanted,
        socs=request.app.state.answer_table.current().socs,
    )


@router.get("/campaigns/{number:int}")
def one(request: Request, context: AppContext, number: int) -> Response:
    try:
        status = campaigns.status(context.db, number)
    except campaigns.UnknownCampaign:
        raise HTTPException(404, f"There is no campaign {number}.") from None
    return render(
        request,
        "campaign.html",
        campaign=status,
        skipped=campaigns.skipped(context.db, number),
        workers=[worker for worker in campaigns.workers(context.db) if worker.campaign == number],
    )


@router.post("/campaigns/{number:int}/cancel")
def cancel(context: AppContext, number: int, _: TrustedForm) -> Response:
    campaigns.cancel(context.db, number)
    return RedirectResponse(f"/campaigns/{number}", 303)


@router.post("/campaigns/{number:int}/resume")
def resume(context: AppContext, number: int, _: TrustedForm) -> Response:
    campaigns.resume(context.db, number)
    return RedirectResponse(f"/campaigns/{number}", 303)


@router.post("/campaigns/demand")
def tune_demand(context: AppContext, _: TrustedForm) -> Response:
    campaigns.start_from_demand(context.db)
    return RedirectResponse("/campaigns", 303)
