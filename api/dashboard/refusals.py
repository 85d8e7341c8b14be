"""Shows a browser a page where the service refuses a request before any page's route sees it, or fails."""

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api.dashboard.pages import error_page
from api.http.proxy import route_path
from tuner.workloads import MAX_UPLOAD_BYTES

_MESSAGES = {
    401: "This service is private, so its pages need the token too.",
    404: "There is no page at this address.",
    405: "This address is no page: it belongs to a form.",
    413: f"That is too much to send: an upload may hold {MAX_UPLOAD_BYTES >> 20} MiB. "
    "The command line reads larger files, as in `tilewright campaign start` and `tilewright report`.",
}


class RefusalPages:
    """Wraps the service's guards. Programs, and everything under `/v1`, keep their JSON."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _wants_a_page(scope):
            return await self._app(scope, receive, send)
        replaced = False

        async def send_as_page(message: Message) -> None:
            nonlocal replaced
            if _is_bare_refusal(message):
                replaced, status = True, message["status"]
                await error_page(Request(scope), status, _MESSAGES[status])(scope, receive, send)
            elif not replaced:
                await send(message)

        await self._app(scope, receive, send_as_page)


async def fault_page(request: Request, error: Exception) -> Response:
    """Answer for an unexpected exception, which the server then logs."""
    if not _wants_a_page(request.scope):
        return PlainTextResponse("Internal Server Error", 500)
    return error_page(request, 500, "Tilewright failed to make this page. The service's log says why.")


def _wants_a_page(scope: Scope) -> bool:
    if scope["type"] != "http" or route_path(scope).startswith("/v1/"):
        return False
    return "text/html" in Headers(scope=scope).get("accept", "")


def _is_bare_refusal(message: Message) -> bool:
    if message["type"] != "http.response.start" or message["status"] not in _MESSAGES:
        return False
    is_page = Headers(raw=message["headers"]).get("content-type", "").startswith("text/html")
    # A body that is found too large while a route reads it gives a page with only Starlette's bare words.
    return not is_page or message["status"] == 413
