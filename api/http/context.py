"""What every route may use."""

import secrets
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from db import Database


@dataclass(frozen=True)
class Context:
    db: Database
    token: str

    def accepts(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(errors="replace"), self.token.encode())


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


AppContext = Annotated[Context, Depends(_context)]


async def require_token(
    context: AppContext,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> None:
    """The dependency of every route that writes."""
    if bearer is None or not context.accepts(bearer.credentials):
        detail = "writes need `Authorization: Bearer` with the service's token"
        raise HTTPException(401, detail, headers={"WWW-Authenticate": "Bearer"})
