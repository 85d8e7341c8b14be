"""What a reverse proxy changes: the scheme and the path prefix that the browser sees. Also HEAD."""

import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PREFIX = re.compile(r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*")
_FORWARDED_HTTPS = re.compile(r'proto="?https', re.IGNORECASE)


def route_path(scope: Scope) -> str:
    """Give the request's path without the proxy's prefix."""
    path: str = scope.get("path", "")
    return path.removeprefix(scope.get("root_path", ""))


class BehindProxy:
    """Takes both from the public URL, or else from the proxy's headers.

    Those are believed from anyone: they change only the links and the cookie in the sender's own reply.
    """

    def __init__(self, app: ASGIApp, public_url: str | None) -> None:
        self._app = app
        public = urlsplit(public_url or "")
        self._is_https, self._prefix = public.scheme == "https", public.path.rstrip("/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if scope["method"] == "HEAD":
            scope = {**scope, "method": "GET"}  # The server still sees HEAD, and leaves the body out.
        if not (self._is_https or self._prefix or any(b"forwarded" in name for name, _ in scope["headers"])):
            return await self._app(scope, receive, send)
        headers, path = Headers(scope=scope), scope["path"]
        forwarded = headers.get("x-forwarded-prefix", "").rstrip("/")
        prefix = self._prefix or (forwarded if PREFIX.fullmatch(forwarded) else "")
        says_https = headers.get("x-forwarded-proto", "").lower().startswith("https")
        if self._is_https or says_https or _FORWARDED_HTTPS.search(headers.get("forwarded", "")):
            scope = {**scope, "scheme": "https"}
        if path == prefix or path.startswith(f"{prefix}/"):  # Some proxies leave the prefix on.
            path = path.removeprefix(prefix) or "/"
        origin = f"{scope['scheme']}://{headers.get('host')}"

        async def send_prefixed(message: Message) -> None:
            if message["type"] == "http.response.start":
                reply = MutableHeaders(scope=message)
                location = reply.get("location", "")
                if location.startswith("/"):
                    reply["location"] = prefix + location
                elif location.startswith(f"{origin}/"):  # The proxy may have sent its own name for this host.
                    reply["location"] = location.removeprefix(origin)
            await send(message)

        await self._app({**scope, "root_path": prefix, "path": prefix + path}, receive, send_prefixed)
