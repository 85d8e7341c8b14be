"""The route that `tilewright_client.enable()` follows: the kernels that beat torch_npu."""

import hashlib
import json
import threading
from typing import Annotated, Literal, NamedTuple
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Header, Query, Response

from api.http.context import AppContext
from api.http.errors import Busy
from api.lookup.lookups import AppLookups, Lookups
from db import Database, measurements
from search_spaces import L2
from tuner.exports.winners import choose, document

_MOST_KEPT = 8
_WAIT_S = 2.0

router = APIRouter(prefix="/v1", tags=["lookups"])


class _Listing(NamedTuple):
    generation: int
    body: bytes
    etag: str


_kept: WeakKeyDictionary[Lookups, dict[tuple[str, int | None], _Listing]] = WeakKeyDictionary()
_building = threading.Lock()


@router.get(
    "/winners",
    responses={
        304: {"description": "The ETag is still current."},
        429: {"description": "The first list is still being made."},
        503: {"description": "The database is out of reach."},
    },
)
def get_winners(
    context: AppContext,
    lookups: AppLookups,
    l2: Literal["cold", "warm"] = "cold",
    max_cores: Annotated[int | None, Query(ge=1, le=255)] = None,
    if_none_match: Annotated[str, Header()] = "",
) -> Response:
    """Every chip's measured tilings that beat torch_npu, each with the digest of its source, and no code."""
    kept, generation = _kept.setdefault(lookups, {}), lookups.index.generation
    listing = kept.get((l2, max_cores))
    # One list is made at a time. Meanwhile, whoever can be given the last one does not wait.
    if (listing is None or listing.generation < generation) and _building.acquire(
        timeout=0 if listing else _WAIT_S
    ):
        try:
            listing = kept.get((l2, max_cores))
            if listing is None or listing.generation < generation:
                if len(kept) >= _MOST_KEPT:
                    kept.clear()
                listing = kept[l2, max_cores] = _listing(context.db, l2, max_cores, generation)
        finally:
            _building.release()
    if listing is None:
        raise Busy("the list of winners is being made: try again shortly")
    headers = {"ETag": listing.etag, "Cache-Control": "no-cache"}
    if listing.etag in if_none_match:
        return Response(status_code=304, headers=headers)
    return Response(listing.body, headers=headers, media_type="application/json")


def _listing(db: Database, l2: L2, max_cores: int | None, generation: int) -> _Listing:
    with db.read() as connection:
        socs = measurements.measured_socs(connection)
    choices = (choose(db, soc.limited(max_cores), l2) for soc in socs)
    body = json.dumps(
        document(choice for choice in choices if choice.winners), separators=(",", ":")
    ).encode()
    return _Listing(generation, body, f'"{hashlib.sha256(body).hexdigest()[:32]}"')
