"""`GET /v1/tiling` ahead of the router, for an answer that is in memory, and for a 429.

Routing and dependencies cost more than the lookup itself. Anything else goes on to the route.
"""

from typing import NamedTuple

from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from api.http.errors import Busy, busy_response
from api.http.proxy import route_path
from api.lookup.lookups import Lookups
from api.lookup.question import Question
from db import Answer
from search_spaces import InputError

KEPT_REPLIES = 2048
_LONGEST_KEPT_QUERY = 512


class _Reply(NamedTuple):
    question: Question
    answer: Answer
    body: bytes


class FastPath:
    def __init__(self, app: ASGIApp, lookups: Lookups) -> None:
        self._app, self._lookups = app, lookups
        self._replies: dict[bytes, _Reply | None] = {}
        self._generation = lookups.index.generation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        asks = scope["type"] == "http" and route_path(scope) == "/v1/tiling" and scope["method"] == "GET"
        try:
            reply = self._reply(scope["query_string"]) if asks else None
        except Busy as error:
            return await busy_response(error)(scope, receive, send)
        if reply is None:
            return await self._app(scope, receive, send)
        self._lookups.count(reply.question, reply.answer)
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply.body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})

    def _reply(self, query: bytes) -> _Reply | None:
        if (generation := self._lookups.index.generation) != self._generation:
            self._replies, self._generation = {}, generation
        if reply := self._replies.get(query):
            return reply
        try:
            question = Question.from_query(query)
            if (answer := self._lookups.ready(question)) is None:
                self._lookups.refuse_if_full(question)
                return None
            reply = _Reply(question, answer, to_json(answer.to_json(native=question.native)))
        except InputError:
            return None
        if len(self._replies) >= KEPT_REPLIES:
            self._replies = {}
        if len(query) <= _LONGEST_KEPT_QUERY:
            # From the second sight on: holding replies that nobody asks for again slows the others down.
            self._replies[query] = reply if query in self._replies else None
        return reply
