"""Runs an app on a socket."""

import errno
import gc
import os
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from search_spaces import FieldError
from search_spaces.values import shown

_SHUTDOWN_SECONDS = 5
_YOUNG_OBJECTS = 10_000
"""Between collections. At the default of 700, cached replies are walked again and again."""


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    except (socket.gaierror, UnicodeError):
        raise FieldError("host", f"{shown(host)} is neither an address nor a known name") from None
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        field = "port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "host"
        raise FieldError(field, f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: FastAPI, listener: socket.socket, on_stop: Callable[[], None] = lambda: None) -> None:
    """Until SIGINT or SIGTERM. `on_stop` comes before the wait for open requests, to cut it short."""

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            on_stop()
            await super().shutdown(sockets)

    # What is loaded by now stays, and a collection that walked it would stall every request.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    # No request is logged, because the sign-in link carries the token.
    config = uvicorn.Config(
        app, access_log=False, log_level="warning", ws="none", timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    Server(config).run([listener])
