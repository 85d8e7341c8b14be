"""From an uploaded file to a campaign, by way of a preview of what was read."""

import secrets
import threading
from dataclasses import dataclass

from fastapi import HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData, UploadFile

from api.dashboard.links import parse_soc
from api.dashboard.pages import page_router, render
from api.http.context import AppContext
from api.http.session import TrustedForm
from db.workloads import WorkloadName
from search_spaces import L2, FieldError, InputError, Soc
from search_spaces.registry import DEFAULT_FAMILY
from search_spaces.target import parse_l2
from search_spaces.values import parse_int, parse_positive
from tuner import campaigns
from tuner.runners.choice import RUNNERS
from tuner.workloads import Workload, WorkloadOptions, plan, read_upload
from tuner.workloads.naming import name_of_content

router = page_router()
_KEPT_PREVIEWS = 4
_ROWS_SHOWN = 300
_previews_lock = threading.Lock()


@dataclass(frozen=True)
class Preview:
    file_name: str
    workload: Workload
    soc: Soc
    kernel: str
    l2: L2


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
    return render(
        request,
        "preview.html",
        preview=preview,
        plan=plan(preview.workload, preview.soc, preview.kernel, preview.l2),
        defaults=campaigns.CampaignOptions(),
        runners=RUNNERS,
        shown=_ROWS_SHOWN,
    )


@router.post("/campaigns/preview/{key}")
def start(request: Request, context: AppContext, key: str, form: TrustedForm) -> Response:
    minutes = _text(form, "minutes")
    options = campaigns.CampaignOptions(
        name=_text(form, "name"),
        runner=_text(form, "runner") or None,
        budget=parse_int("budget", _text(form, "budget") or campaigns.CampaignOptions.budget),
        wall_time_s=60 * parse_positive("minutes", minutes) if minutes else None,
    )
    # A double click starts one campaign.
    with _previews_lock:
        preview = _find(request, key)
        stored_as = name_of_content(preview.file_name, preview.workload)
        if options.name not in ("", preview.file_name):
            stored_as = WorkloadName(options.name)
        number = campaigns.start(
            context.db, preview.workload, preview.soc, preview.kernel, preview.l2, options, stored_as
        )
        del request.app.state.previews[key]
    return RedirectResponse(f"/campaigns/{number}", 303)


def _text(form: FormData, name: str) -> str:
    return str(form.get(name, "")).strip()


def _read(form: FormData) -> Preview:
    file = form.get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        raise FieldError("file", "choose a profile, a list of problems or a config.json")
    soc, l2 = parse_soc(_text(form, "soc")), parse_l2(_text(form, "l2") or "cold")
    workload = read_upload(file.filename, file.file, _workload_options(form))
    if (size := len(workload.entries)) > campaigns.MAX_PROBLEMS:
        raise InputError(
            f"a campaign takes at most {campaigns.MAX_PROBLEMS:,} problems, and this has {size:,}"
        )
    name = "".join(filter(str.isprintable, file.filename))[:100]
    return Preview(name, workload, soc, _text(form, "kernel") or DEFAULT_FAMILY, l2)


def _workload_options(form: FormData) -> WorkloadOptions:
    tokens = tuple(parse_int("tokens", part) for part in _text(form, "tokens").replace(",", " ").split())
    return WorkloadOptions(
        fields={name: text for name in ("quant", "active_groups") if (text := _text(form, name))},
        tp=parse_int("tp", _text(form, "tp") or WorkloadOptions.tp),
        tokens=tokens or WorkloadOptions.tokens,
    )


def _find(request: Request, key: str) -> Preview:
    preview: Preview | None = request.app.state.previews.get(key)
    if preview is None:
        raise HTTPException(404, "This preview has been started already, or has expired. See Campaigns.")
    return preview
