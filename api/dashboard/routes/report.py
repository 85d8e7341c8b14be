"""The report on an uploaded profile or configuration. Nothing is stored."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from api.dashboard import workload_form
from api.dashboard.links import parse_soc
from api.dashboard.pages import attachment, page_router, render
from api.http.heavy import while_connected
from api.http.session import TrustedForm
from search_spaces import SOCS, Soc
from tuner.report import Report, Source, build_report, page_body, standalone_page, stylesheet
from tuner.runners.processes import in_background, in_own_process
from tuner.workloads import WorkloadOptions

router = page_router()
_NPUS = [name for name, soc in SOCS.items() if soc.is_npu]


@dataclass(frozen=True)
class _Copy:
    """An upload where another process can read it."""

    name: str
    path: Path


@router.get("/assets/report.css")
def styles() -> Response:
    return Response(stylesheet(), media_type="text/css")


@router.get("/report")
def empty(request: Request) -> Response:
    stored = [soc for soc in request.app.state.answer_table.current().socs if soc in _NPUS]
    return render(request, "report.html", npus=_NPUS, typed={"soc": stored[0]} if stored else {}, body="")


@router.post("/report")
async def report(request: Request, form: TrustedForm) -> Response:
    soc, options = parse_soc(workload_form.text(form, "soc")), workload_form.workload_options(form)
    uploads = filter(None, (workload_form.workload_file(form), workload_form.optional_file(form, "against")))
    as_file = "download" in form
    async with request.app.state.reports.turn(request):
        with TemporaryDirectory(prefix="tilewright-", ignore_cleanup_errors=True) as folder:
            copies = [
                await run_in_threadpool(_copy, upload, Path(folder, str(place)))
                for place, upload in enumerate(uploads)
            ]
            work = partial(_html, standalone_page if as_file else page_body, copies, soc, options)
            # A report runs the model for seconds, which in this process would hold up lookups.
            html = await while_connected(request, in_own_process(partial(in_background, work)))
    if as_file:
        return Response(html, media_type="application/octet-stream", headers=attachment("report.html"))
    return render(request, "report.html", npus=_NPUS, typed=form, body=html)


def _copy(upload: UploadFile, path: Path) -> _Copy:
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return _Copy(workload_form.file_name(upload), path)


def _html(write: Callable[[Report], str], copies: list[_Copy], soc: Soc, options: WorkloadOptions) -> str:
    with ExitStack() as files:
        source, *earlier = (Source.of_upload(c.name, files.enter_context(c.path.open("rb"))) for c in copies)
        return write(build_report(source, soc, options, against=earlier[0] if earlier else None))
