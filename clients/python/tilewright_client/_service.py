"""The service, over HTTP."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from email.message import Message
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from tilewright_client._ranges import Part
from tilewright_client._snapshot import Snapshot
from tilewright_client.answer import Answer


class Rejected(ValueError):
    """The service understood the request, and will never grant it."""


class Service:
    def __init__(self, url: str, chip: Mapping[str, object], token: str | None, timeout_s: float) -> None:
        if urlsplit(url).scheme not in ("http", "https"):
            raise ValueError("url: must start with http:// or https://")
        self._url, self._chip, self._timeout_s = url.rstrip("/"), chip, timeout_s
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._etag = ""
        # A lab's proxy leads to the internet, and the service is not there.
        self._opener = build_opener(ProxyHandler({}))

    def newer_snapshot(self) -> Snapshot | None:
        """Give None while the last one that this gave is current. Ranges are asked for layer by layer."""
        query = urlencode({**self._chip, "ranges": "false"})
        status, headers, body = self._send(f"snapshot?{query}", None, {"If-None-Match": self._etag})
        if status == 304:
            return None
        snapshot, self._etag = Snapshot(body), headers.get("ETag", "")
        return snapshot

    def ask(self, problems: Sequence[Mapping[str, object]]) -> list[Answer | str | None]:
        """Give for each problem its answer, or why it has none, or None if the service is too busy to say."""
        reply = self._send("tilings/batch", {**self._chip, "problems": problems, "count": False})[2]
        return [_outcome(result) for result in json.loads(reply)["results"]]

    def ranges(self, problem: Mapping[str, Any], wait: bool) -> tuple[int, list[Part]] | None:
        """Give the first M and the ranges of the span around a problem's M, or None if they are not ready."""
        headers = {} if wait else {"Prefer": "respond-async"}
        status, _, body = self._send(f"ranges?{urlencode({**self._chip, **problem})}", None, headers)
        if status != 200:
            return None
        reply = json.loads(body)
        parts = [(int(each["last_m"]), each["kernel"], each["tiling"]) for each in reply["ranges"]]
        if not reply["first_m"] <= problem["m"] <= parts[-1][0]:
            raise ValueError("the service gave the ranges of other Ms")
        return reply["first_m"], parts

    def report(self, name: str, problems: Sequence[Mapping[str, object]]) -> None:
        """Send counts of calls. Sending them again under the same name adds nothing."""
        self._send("demand", {**self._chip, "id": name, "problems": problems})

    def _send(
        self, path: str, content: object, headers: Mapping[str, str] | None = None
    ) -> tuple[int, Message, bytes]:
        body = None if content is None else json.dumps(content).encode()
        headers = {**self._headers, "Content-Type": "application/json", **(headers or {})}
        try:
            with self._opener.open(
                Request(f"{self._url}/v1/{path}", body, headers), timeout=self._timeout_s
            ) as reply:
                return reply.status, reply.headers, reply.read()
        except HTTPError as error:
            with error:
                if error.code == 304 or (error.code == 429 and path.startswith("ranges")):
                    return error.code, error.headers, b""
                if error.code in (401, 422) and (detail := json.load(error)["detail"]):
                    raise Rejected(detail if isinstance(detail, str) else detail[0]["msg"]) from None
                raise


def _outcome(result: Mapping[str, Any]) -> Answer | str | None:
    if "error" in result:
        return result["error"]["message"] if result["error"]["status"] == 422 else None
    return Answer(**{item.name: result[item.name] for item in fields(Answer)})
