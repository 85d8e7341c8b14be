"""From an uploaded file to a campaign, by way of a preview of what was read."""

import secrets
import threading
from dataclasses import dataclass, replace

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from api.dashboard.links import parse_soc
from api.dashboard.pages import page_router, render
from api.dashboard.workload_form import file_name, text, workload_file, workload_options
from api.http.context import AppContext
from api.http.session import TrustedForm
from db.workloads import WorkloadName
from search_spaces import L2, InputError, Soc
from search_spaces.target import parse_l2
from search_spaces.values import parse_int, parse_positive
from tuner import campaigns
from tuner.runners.choice import RUNNERS
from tuner.workloads import Plan, Workload, WorkloadOptions, coverage_text, plan, read_upload
from tuner.workloads.naming import name_of_content

router = page_router()
_KEPT_PREVIEWS = 4
_ROWS_SHOWN = 300
_previews_lock = threading.Lock()


@dataclass(frozen=True)
class Preview:
    file_name: str
    workload: Workload
    options: WorkloadOptions
    soc: Soc
    kernel: str | None
    """None gives each problem to the first family that takes it."""
    l2: L2
    campaign: int | None = None
    """The campaign that was started from it."""


@router.post("/campaigns/preview")
def upload(request: Request, form: TrustedForm) -> Response:
    preview, key = _read(form), secrets.token_urlsafe(12)
    with _previews_lock:
        previews: dict[str, Preview] = request.app.state.previews
        previews[key] = preview
        if len(previews) > _KEPT_PREVIEWS:
            del previews[next(iter(previews))]
    return RedirectResponse(f"/campaigns/preview/{key}", 303)


@router.get("/campaigns/preview/{key}")
def show(request: Request, key: str) -> Response:
    preview = _find(request, key)
    planned = plan(preview.workload, preview.soc, preview.kernel, preview.l2)
    return render(
        request,
        "preview.html",
        key=key,
        preview=preview,
        plan=planned,
        assumed_of_all=_assumed_of_all(planned),
        coverage=coverage_text(planned, preview.soc),
        defaults=campaigns.CampaignOptions(),
        runners=RUNNERS,
        shown=_ROWS_SHOWN,
    )


@router.post("/campaigns/preview/{key}")
def start(request: Request, context: AppContext, key: str, form: TrustedForm) -> Response:
    """Start the preview's campaign. The second click of a double click is led to the same one."""
    with _previews_lock:
        preview = _find(request, key)
        if preview.campaign is None:
            options = _campaign_options(form)
            stored_as = name_of_content(preview.file_name, preview.workload)
            if options.name not in ("", preview.file_name):
                stored_as = WorkloadName(options.name)
            number = campaigns.start(
                context.db, preview.workload, preview.soc, preview.kernel, preview.l2, options, stored_as
            )
            preview = request.app.state.previews[key] = replace(preview, campaign=number)
    return RedirectResponse(f"/campaigns/{preview.campaign}", 303)


def _assumed_of_all(planned: Plan) -> tuple[str, ...]:
    """Give the assumptions that hold for every problem, which the page says only once."""
    assumed = [job.entry.assumed for job in planned.jobs] or [()]
    return tuple(each for each in assumed[0] if all(each in others for others in assumed))


def _campaign_options(form: FormData) -> campaigns.CampaignOptions:
    minutes = text(form, "minutes")
    return campaigns.CampaignOptions(
        name=text(form, "name"),
        runner=text(form, "runner") or None,
        budget=parse_int("budget", text(form, "budget") or campaigns.CampaignOptions.budget),
        wall_time_s=60 * parse_positive("minutes", minutes) if minutes else None,
    )


def _read(form: FormData) -> Preview:
    file, options = workload_file(form), workload_options(form)
    soc, l2 = parse_soc(text(form, "soc")), parse_l2(text(form, "l2") or "cold")
    workload = read_upload(file_name(file), file.file, options)
    if (size := len(workload.entries)) > campaigns.MAX_PROBLEMS:
        raise InputError(
            f"a campaign takes at most {campaigns.MAX_PROBLEMS:,} problems, and this has {size:,}"
        )
    return Preview(file_name(file), workload, options, soc, text(form, "kernel") or None, l2)


def _find(request: Request, key: str) -> Preview:
    preview: Preview | None = request.app.state.previews.get(key)
    if preview is None:
        raise HTTPException(404, "This preview has expired. Upload the file again.")
    return preview
