"""Signing in with the service's token, by link or by form."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from api.dashboard.pages import page_router, render
from api.http import session
from api.http.context import AppContext, Context

router = page_router()


@router.get("/signin")
def by_link(request: Request, context: AppContext, token: str | None = None) -> Response:
    if token is None:
        return render(request, "signin.html", refused=False)
    return _admit(request, context, token, "/")


@router.post("/signin")
async def by_form(request: Request, context: AppContext) -> Response:
    async with request.form(max_files=0) as form:
        return _admit(request, context, str(form.get("token", "")), "/campaigns")


@router.post("/signout")
def sign_out(request: Request, _: session.TrustedForm) -> Response:
    response = RedirectResponse("/", 303)
    session.sign_out(request, response)
    return response


def _admit(request: Request, context: Context, token: str, destination: str) -> Response:
    if not context.accepts(token.strip()):
        return render(request, "signin.html", 401, refused=True)
    response = RedirectResponse(destination, 303)
    session.sign_in(request, response)
    return response
