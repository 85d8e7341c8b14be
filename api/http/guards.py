"""What is checked before any route: the size of a body and, on a private service, the token."""

from fastapi import Request
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from api.http.context import Context
from api.http.errors import json_response
from api.http.proxy import route_path
from api.http.session import form_proof
from tuner.workloads import MAX_UPLOAD_BYTES

MAX_BODY_BYTES = 8 << 20
_UPLOAD_PATHS = ("/campaigns/", "/report")
_OPEN_PATHS = ("/healthz", "/signin", "/assets/")


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._uploads = RequestBodyLimitMiddleware(app, MAX_UPLOAD_BYTES)
        self._others = RequestBodyLimitMiddleware(app, MAX_BODY_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limited = self._uploads if route_path(scope).startswith(_UPLOAD_PATHS) else self._others
        await limited(scope, receive, send)


class PrivateReads:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] != "http"
            or route_path(scope).startswith(_OPEN_PATHS)
            or self._admits(Request(scope))
        ):
            return await self._app(scope, receive, send)
        detail = "this service is private: send `Authorization: Bearer` with its token, or open /signin"
        await json_response({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    def _admits(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return (scheme.lower() == "bearer" and self._context.accepts(token)) or form_proof(
            request
        ) is not None
