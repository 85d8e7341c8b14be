"""A SoC's tilings as a download, in the formats of `tilewright export`."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import Request, Response

from api.dashboard.links import parse_soc
from api.dashboard.pages import attachment, page_router
from api.http.context import AppContext
from api.http.heavy import while_connected
from db import Database
from search_spaces import InputError, Soc
from search_spaces.target import parse_l2
from search_spaces.values import parse_choice
from tuner.exports import cann_bank, cpp, csv, snapshot, torch
from tuner.exports.output import Report
from tuner.runners.processes import in_background, in_own_process

router = page_router()


@dataclass(frozen=True)
class Format:
    title: str
    file_name: str
    export: Callable[..., Report]
    options: tuple[str, ...] = ()
    comment: str = ""
    """What starts a comment in the file, for the report's notes."""


def _export_studies(db: Database, soc: Soc, path: Path, workload: str | None = None) -> Report:
    """Import Optuna in the export's own process, so that the service does not hold it."""
    from tuner.exports import optuna_studies

    return optuna_studies.export(db, soc, path, workload=workload)


FORMATS = {
    "snapshot": Format("Snapshot for the Python client", "snapshot.json", snapshot.export),
    "cpp": Format("C++ header for one kernel", "tilewright_tilings.h", cpp.export, ("kernel", "l2"), "//"),
    "cann-bank": Format("CANN bank, zipped", "cann-bank.zip", cann_bank.export, ("l2",)),
    "torch": Format("PyTorch module", "tuned_matmul.py", torch.export, ("l2",), "#"),
    "csv": Format("Measurements as CSV", "measurements.csv", csv.export),
    "optuna": Format("Optuna studies", "studies.db", _export_studies),
}
"""There is no bundle here: it holds libraries, which must never come over the network."""
_PARSERS: dict[str, Callable[[str], str]] = {"kernel": str, "l2": parse_l2, "workload": str}


@router.get("/export")
async def download(request: Request, context: AppContext) -> Response:
    query = request.query_params
    spellings = {name.replace("-", "_"): name for name in FORMATS}
    chosen = FORMATS[parse_choice("format", query.get("format", ""), spellings)]
    soc = parse_soc(query.get("soc", ""))
    options = {name: _PARSERS[name](query[name]) for name in (*chosen.options, "workload") if query.get(name)}
    async with request.app.state.exports.turn(request):
        with TemporaryDirectory(prefix="tilewright-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, chosen.file_name.removesuffix(".zip"))
            export = partial(chosen.export, context.db, soc, path, **options)
            # An export can run the model for many seconds, which in this process would hold up lookups.
            report = await while_connected(request, in_own_process(partial(in_background, export)))
            if not report.rows:
                raise InputError("\n".join([f"There is nothing to export for {soc.key}.", *report.notes]))
            content = _zipped(report, Path(folder)) if path.is_dir() else _annotated(report, chosen.comment)
    return Response(content, media_type="application/octet-stream", headers=attachment(chosen.file_name))


def _annotated(report: Report, comment: str) -> bytes:
    """Give the report's one file, under its notes."""
    lines = "\n".join(report.notes).splitlines() if comment else []
    return "".join(f"{comment} {line}\n" for line in lines).encode() + report.paths[0].read_bytes()


def _zipped(report: Report, root: Path) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in report.paths:
            archive.write(path, path.relative_to(root))
        if report.notes:
            archive.writestr("NOTES.txt", "".join(f"{note}\n" for note in report.notes))
    return content.getvalue()
