"""How faults reach a caller: as JSON, with the status that says whose fault it is."""

import json
import logging
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from db import DatabaseError
from search_spaces import FieldError, InputError

_RETRY = {"Retry-After": "1"}
_MOST_FAULTS = 20


class Busy(Exception):
    """The model cannot take the work now. A later try may succeed."""


def json_response(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """In ASCII, since a caller's text can hold half of a surrogate pair, which UTF-8 cannot."""
    return Response(json.dumps(content, separators=(",", ":")), status, headers, "application/json")


def busy_response(error: Busy) -> Response:
    return json_response({"detail": str(error)}, 429, _RETRY)


def install(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_input(request: Request, error: InputError) -> Response:
        place = ["query" if request.method == "GET" else "body"]
        place += [error.field] if isinstance(error, FieldError) else []
        return json_response({"detail": [{"loc": place, "msg": str(error), "type": "value_error"}]}, 422)

    @app.exception_handler(RequestValidationError)
    async def bad_request(request: Request, error: RequestValidationError) -> Response:
        """FastAPI's own form, without the echo of the input: that can be huge, or no JSON at all."""
        faults = error.errors()[:_MOST_FAULTS]
        return json_response(
            {"detail": [{key: f[key] for key in ("loc", "msg", "type")} for f in faults]}, 422
        )

    @app.exception_handler(Busy)
    async def busy(request: Request, error: Busy) -> Response:
        return busy_response(error)

    @app.exception_handler(DatabaseError)
    async def database_down(request: Request, error: DatabaseError) -> Response:
        logging.getLogger(__name__).warning("%s", error)
        return json_response({"detail": "the database is out of reach: see the service's log"}, 503, _RETRY)
