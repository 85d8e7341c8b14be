"""What every page shares: its templates, its headers, and errors shown as pages."""

import os
import re
import shlex
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import anyio.from_thread
import jinja2
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from api.dashboard import formats, labels, limits, links
from api.http.errors import Busy
from api.http.proxy import route_path
from api.http.session import form_proof
from api.lookup.misses import Misses
from db import Answer, Database, DatabaseError
from search_spaces import SOCS, InputError, Target, wording
from search_spaces.dtypes import INPUTS
from search_spaces.registry import kernel_and_family_names
from search_spaces.table import ceil_div
from search_spaces.values import parse_int
from tuner.answers import Resolver
from tuner.workloads import QUANT_SCHEMES

_Result = TypeVar("_Result")
_OWN_LINK = re.compile(r'\b(?:href|src|action)="(?=/)')
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_FORM_PAGES = ("/campaigns", "/report")
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("api.dashboard"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "url": links.url,
    "problem_url": links.problem_url,
    "what_if_url": links.what_if_url,
    "ranges_url": links.ranges_url,
    "gain": wording.gain_text,
    "share_of_limit": limits.share_of_limit,
    "LABELS": labels.LABELS,
    "QUANT_SCHEMES": QUANT_SCHEMES,
    "SOCS": list(SOCS),
    "DTYPES": INPUTS,
}
_templates.filters |= {
    "problem": wording.problem_text,
    "tiling": wording.tiling_text,
    "knobs": wording.knobs_text,
    "us": wording.time_text,
    "in_form_words": labels.in_form_words,
    "duration": formats.duration,
    "span": formats.span,
    "ago": formats.ago,
    "base_name": os.path.basename,
    "percent": formats.percent,
    "counted": formats.count,
    "tick": formats.tick,
    "core_colour": formats.core_colour,
}


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    """Fill in a template, and put a proxy's prefix before its links."""
    proof = form_proof(request)
    shared = {"db_option": _db_option(request.app.state.context.db) if proof else "", "proof": proof}
    html = _templates.get_template(template).render(
        shared | values, KERNELS=kernel_and_family_names(), query=dict(request.query_params)
    )
    if prefix := request.scope.get("root_path"):
        # Users' text is escaped, so only the templates' own attributes can match.
        html = _OWN_LINK.sub(rf"\g<0>{prefix}", html)
    return HTMLResponse(html, status, _HEADERS)


def error_page(request: Request, status: int, message: str) -> HTMLResponse:
    """Say what went wrong, and offer a way on. A visitor who may not read the page gets the sign-in form."""
    path = route_path(request.scope)
    if status == 401 and request.method == "GET":
        wanted = f"{quote(path)}?{request.url.query}".removesuffix("?")
        page = render(request, "signin.html", 401, message=message, destination=wanted)
    else:
        section = next((each for each in _FORM_PAGES if path.startswith(each)), "/")
        page = render(
            request, "error.html", status, message=message, section=section, signed_out=status == 401
        )
    page.headers.update(_ERROR_HEADERS.get(status, {}))
    return page


def attachment(file_name: str) -> dict[str, str]:
    """Give the headers that make a browser save a reply."""
    return {"Content-Disposition": f'attachment; filename="{file_name}"'}


def _db_option(db: Database) -> str:
    """Give what makes an offered command work on this database. A URL would need its password."""
    return f" --db {shlex.quote(db.name)}" if db.is_sqlite else ""


def in_model_process(request: Request, work: Callable[[], _Result]) -> _Result:
    """Run a search by the model, which on a page's thread would hold the GIL against lookups."""
    misses: Misses = request.app.state.lookups.misses
    return anyio.from_thread.run(misses.compute, work)


def resolve(request: Request, resolver: Resolver, targets: Sequence[Target]) -> Answer:
    """Give the answer that a lookup gives."""
    return resolver.ready(targets) or in_model_process(request, resolver.miss(targets).solve)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            response: Response
            try:
                response = await handle(request)
            except InputError as error:
                response = error_page(request, 422, labels.error_text(error))
            except DatabaseError as error:
                # Its text says where the database is.
                reason = str(error) if form_proof(request) else "The database failed. Sign in to see why."
                response = error_page(request, 503, reason)
            except Busy as error:
                response = error_page(request, 429, str(error))
            except HTTPException as error:
                response = error_page(request, error.status_code, error.detail)
            response.headers.update(_HEADERS)
            return response

        return handle_as_page


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)


async def _slow_page_turn(request: Request) -> AsyncIterator[None]:
    async with request.app.state.slow_pages.turn(request):
        yield


SLOW_PAGE = [Depends(_slow_page_turn)]
"""The dependencies of a GET route that can hold its thread for long, as by running the model."""


@dataclass(frozen=True)
class Paging:
    number: int
    size: int
    rows: int
    name: str
    """The query parameter that holds `number`."""

    @classmethod
    def parse(cls, query: Mapping[str, str], size: int, rows: int, name: str = "page") -> "Paging":
        """Read the page's number. One past the end gives the last, since rows can leave an open view."""
        number = min(parse_int(name, query.get(name) or 1), ceil_div(rows, size))
        return cls(max(1, number), size, rows, name)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def stop(self) -> int:
        return min(self.start + self.size, self.rows)
