"""Puts the service together."""

from fastapi import FastAPI

from api import campaigns, dashboard
from api.context import Context
from db import Database


def create_app(db: Database, token: str) -> FastAPI:
    app = FastAPI(title="Tilewright", docs_url=None, redoc_url=None)
    app.state.context = Context(db, token)

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    app.include_router(campaigns.router)
    dashboard.install(app)
    return app
