"""Signing in with the service's token, by link or by form."""

import re

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from api.dashboard.pages import page_router, render
from api.http import session
from api.http.context import AppContext, Context

router = page_router()
_OWN_PATH = re.compile(r"/(?:[a-z][!-~]*|\?[!-~]*)?")
"""A browser takes `//host` and `/\\host` for another site, so a path starts with a letter."""


@router.get("/signin")
def by_link(request: Request, context: AppContext, token: str | None = None, to: str = "") -> Response:
    if token is None:
        return render(request, "signin.html", message="", destination=to)
    return _admit(request, context, token, "/")


@router.post("/signin")
async def by_form(request: Request, context: AppContext) -> Response:
    async with request.form(max_files=0) as form:
        token, wanted = str(form.get("token", "")), str(form.get("to", ""))
    return _admit(request, context, token, wanted if _OWN_PATH.fullmatch(wanted) else "/campaigns")


@router.post("/signout")
def sign_out(request: Request, _: session.TrustedForm) -> Response:
    response = RedirectResponse("/", 303)
    session.sign_out(request, response)
    return response


def _admit(request: Request, context: Context, token: str, destination: str) -> Response:
    if not context.accepts(token.strip()):
        message = "That is not this service's token."
        return render(request, "signin.html", 401, message=message, destination=destination)
    response = RedirectResponse(destination, 303)
    session.sign_in(request, response)
    return response
