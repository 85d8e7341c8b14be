"""Who may write from a browser: the sign-in cookie, and the proof that a form came from one of our pages."""

import secrets
import threading
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from starlette.datastructures import FormData

LIFETIME_S = 7 * 24 * 3600
_MOST_SESSIONS = 10_000


class Sessions:
    """Who is signed in. It is held in memory, so signing out ends a session for every copy of its cookie."""

    def __init__(self) -> None:
        self._by_cookie: dict[str, tuple[str, float]] = {}
        self._lock = threading.Lock()

    def open(self) -> str:
        cookie = secrets.token_hex(32)
        with self._lock:
            self._by_cookie[cookie] = secrets.token_hex(32), time.monotonic() + LIFETIME_S
            if len(self._by_cookie) > _MOST_SESSIONS:
                del self._by_cookie[next(iter(self._by_cookie))]
        return cookie

    def close(self, cookie: str) -> None:
        with self._lock:
            self._by_cookie.pop(cookie, None)

    def proof(self, cookie: str) -> str | None:
        proof, ends = self._by_cookie.get(cookie, (None, 0.0))
        return proof if time.monotonic() < ends else None


def _sessions(request: Request) -> Sessions:
    sessions: Sessions = request.app.state.sessions
    return sessions


def _cookie_name(request: Request) -> str:
    """Browsers share a host's cookies between its ports."""
    return f"tilewright_{request.scope['server'][1]}"


def _cookie_scope(request: Request) -> dict[str, Any]:
    path = request.scope.get("root_path") or "/"
    return {"path": path, "httponly": True, "samesite": "lax", "secure": request.scope["scheme"] == "https"}


def sign_in(request: Request, response: Response) -> None:
    """Start a session, unless this browser has one: its open pages' forms must go on working."""
    name = _cookie_name(request)
    cookie = request.cookies[name] if form_proof(request) else _sessions(request).open()
    response.set_cookie(name, cookie, **_cookie_scope(request))


def sign_out(request: Request, response: Response) -> None:
    _sessions(request).close(request.cookies.get(_cookie_name(request), ""))
    response.delete_cookie(_cookie_name(request), **_cookie_scope(request))


def form_proof(request: Request) -> str | None:
    """Give what each form that writes must carry, or None for a visitor who has not signed in."""
    return _sessions(request).proof(request.cookies.get(_cookie_name(request), ""))


async def _trusted_form(request: Request) -> AsyncIterator[FormData]:
    # Before the body is read, so that a stranger cannot fill the disk with uploads.
    if (proof := form_proof(request)) is None:
        raise HTTPException(401, "Sign in first.")
    async with request.form(max_files=2, max_fields=50) as form:
        if not secrets.compare_digest(str(form.get("proof")).encode(errors="replace"), proof.encode()):
            raise HTTPException(
                403, "This form did not come from the dashboard. Reload its page and try again."
            )
        yield form


TrustedForm = Annotated[FormData, Depends(_trusted_form)]
