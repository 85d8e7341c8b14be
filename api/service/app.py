"""Puts the service together."""

from fastapi import FastAPI, Response
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from api import dashboard
from api.dashboard.refusals import RefusalPages
from api.http import errors
from api.http.context import Context
from api.http.guards import BodyLimit, PrivateReads
from api.http.proxy import BehindProxy
from api.http.session import Sessions
from api.http.settings import Settings
from api.lookup.lookups import Lookups
from api.routes import campaigns, tilings, winners
from api.routes.fast_path import FastPath
from api.service.background import background_work
from db import Database


def create_app(db: Database, token: str, settings: Settings | None = None) -> FastAPI:
    """Build the app. It reads every stored answer first, so if it answers at all it can serve lookups."""
    settings = settings or Settings.from_environment()
    db.close_when_idle()  # So that a SQLite file can be replaced by a copy.
    lookups = Lookups(db, settings)
    app = FastAPIOffline(
        title="Tilewright", version="1", redoc_url=None, lifespan=lambda _: background_work(db, lookups)
    )
    app.state.context = Context(db, token)
    app.state.lookups = lookups
    app.state.sessions = Sessions()

    @app.get("/healthz", tags=["service"])
    async def healthz() -> dict[str, str]:
        """Answers whenever lookups can be served, which they can while the database is down."""
        return {"status": "ok", "database": "up" if lookups.index.database_up else "down"}

    @app.get("/metrics", tags=["service"], response_class=Response)
    async def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(lookups.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    errors.install(app)
    app.include_router(tilings.router)
    app.include_router(winners.router)
    app.include_router(campaigns.router)
    dashboard.install(app)
    # A request meets the last of these first.
    app.add_middleware(BodyLimit)
    app.add_middleware(FastPath, lookups)
    if settings.private:
        app.add_middleware(PrivateReads, app.state.context)
    app.add_middleware(RefusalPages)
    app.add_middleware(BehindProxy, settings.public_url)
    return app
