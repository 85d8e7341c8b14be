"""Campaigns and workers as they stand, and the buttons that act on them."""

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from api.dashboard.links import url
from api.dashboard.pages import Paging, page_router, render
from api.http.context import AppContext
from api.http.session import TrustedForm
from db import browsing, demand
from search_spaces.values import parse_counts
from tuner import campaigns

router = page_router()
_PAGE_CAMPAIGNS = 20
_PAGE_DEMAND = 20


@router.get("/campaigns")
def overview(request: Request, context: AppContext) -> Response:
    query = request.query_params
    with context.db.read() as connection:
        paging = Paging.parse(query, _PAGE_CAMPAIGNS, browsing.count_campaigns(connection))
        problems, calls = demand.totals(connection)
        demand_paging = Paging.parse(query, _PAGE_DEMAND, problems, "demand_page")
        wanted = demand.most_at_stake(connection, limit=demand_paging.stop)[demand_paging.start :]
    return render(
        request,
        "campaigns.html",
        campaigns=campaigns.list_campaigns(context.db, paging.size, paging.start),
        paging=paging,
        workers=campaigns.workers(context.db),
        demand=wanted,
        demand_calls=calls,
        demand_paging=demand_paging,
        tuning_demand=parse_counts("tuning", query.get("tuning", "")),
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
        unmeasured=campaigns.unmeasured(context.db, number),
        lost=campaigns.lost_workers(context.db, number),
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
    numbers = campaigns.start_from_demand(context.db)
    return RedirectResponse(url("/campaigns", {"tuning": ",".join(map(str, numbers))}), 303)
