"""The service, over HTTP."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from tilewright_client._snapshot import Snapshot
from tilewright_client.answer import Answer

FAULTS = (OSError, HTTPException, ValueError, KeyError, TypeError)
"""What a dead or slow service can cause, or something else that answers at its address."""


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
        """None while the last one that this gave is current."""
        headers = {**self._headers, "If-None-Match": self._etag}
        request = Request(f"{self._url}/v1/snapshot?{urlencode(self._chip)}", headers=headers)
        try:
            with self._opener.open(request, timeout=self._timeout_s) as reply:
                snapshot, self._etag = Snapshot(reply.read()), reply.headers.get("ETag", "")
        except HTTPError as error:
            with error:
                if error.code == 304:
                    return None
                if error.code in (401, 422):
                    detail = json.load(error)["detail"]
                    raise Rejected(detail if isinstance(detail, str) else detail[0]["msg"]) from None
                raise
        return snapshot

    def ask(self, problems: Sequence[Mapping[str, object]]) -> list[Answer | str | None]:
        """For each problem its answer, or why it has none, or None if the service is too busy to say."""
        body = json.dumps({**self._chip, "problems": problems}).encode()
        headers = {**self._headers, "Content-Type": "application/json"}
        request = Request(f"{self._url}/v1/tilings/batch", body, headers)
        with self._opener.open(request, timeout=self._timeout_s) as reply:
            return [_outcome(result) for result in json.load(reply)["results"]]


def _outcome(result: Mapping[str, Any]) -> Answer | str | None:
    if "error" in result:
        return result["error"]["message"] if result["error"]["status"] == 422 else None
    return Answer(**{item.name: result[item.name] for item in fields(Answer)})
