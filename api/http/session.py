"""Who may write from a browser: the sign-in cookie, and the proof that a form came from one of our pages."""

import hmac
import secrets
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response
from starlette.datastructures import FormData


def _derived(request: Request, purpose: str) -> str:
    """Stands in for the token, which therefore appears in no cookie or page."""
    return hmac.new(request.app.state.context.token.encode(), purpose.encode(), "sha256").hexdigest()


def _matches(request: Request, purpose: str, given: object) -> bool:
    return secrets.compare_digest(str(given).encode(errors="replace"), _derived(request, purpose).encode())


def _cookie(request: Request) -> str:
    """Browsers share a host's cookies between its ports."""
    return f"tilewright_{request.scope['server'][1]}"


def sign_in(request: Request, response: Response) -> None:
    secure = request.url.scheme == "https"
    response.set_cookie(
        _cookie(request), _derived(request, "cookie"), httponly=True, samesite="lax", secure=secure
    )


def sign_out(request: Request, response: Response) -> None:
    response.delete_cookie(_cookie(request), httponly=True)


def form_proof(request: Request) -> str | None:
    """What each form that writes must carry. None for a visitor who has not signed in."""
    signed_in = _matches(request, "cookie", request.cookies.get(_cookie(request)))
    return _derived(request, "form") if signed_in else None


async def _trusted_form(request: Request) -> AsyncIterator[FormData]:
    # Before the body is read, so that a stranger cannot fill the disk with uploads.
    if form_proof(request) is None:
        raise HTTPException(401, "Sign in first.")
    async with request.form(max_files=1, max_fields=50) as form:
        if not _matches(request, "form", form.get("proof")):
            raise HTTPException(
                403, "This form did not come from the dashboard. Reload its page and try again."
            )
        yield form


TrustedForm = Annotated[FormData, Depends(_trusted_form)]
