"""The web app of `itemcf serve`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from itemcf_tasks.lookup import Run
from itemcf_tasks.server.following import Follower
from itemcf_tasks.server.guard import OPEN_PATHS, Guard
from itemcf_tasks.server.monitoring import Timing, make_metrics
from itemcf_tasks.server.routes import add_routes


def create_app(store: str, token: str | None = None) -> FastAPI:
    follower = Follower(store)
    registry, request_seconds = make_metrics(follower)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with follower.following():
            yield

    def served_run() -> Run:
        run = follower.run
        if run is None:
            raise HTTPException(503, "No run is loaded yet. The server's log says why.", {"Retry-After": "1"})
        return run

    # FastAPI's pages for trying the routes are off, because they load their scripts from another host.
    app = FastAPI(title="itemcf", version=version("itemcf"), docs_url=None, redoc_url=None, lifespan=lifespan)
    add_routes(app.router, prefix="/api", run_of=lambda request: served_run(), is_preloaded=True)

    @app.get("/health", summary="Whether the process answers")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/ready", summary="Whether a run is loaded")
    async def ready() -> dict[str, str | bool]:
        run = served_run()
        return {"run": run.published.run, "store_readable": follower.problem is None}

    @app.get("/metrics", summary="Metrics in Prometheus's text format", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    if token:
        _declare_token(app)
    app.add_middleware(Guard, token=token)
    app.add_middleware(Timing, seconds=request_seconds, paths=set(app.openapi()["paths"]))
    return app


def _declare_token(app: FastAPI) -> None:
    """`Guard` checks the token before any route, so FastAPI does not know of it. The app keeps the changed schema."""
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    for path in OPEN_PATHS:
        schema["paths"][path]["get"]["security"] = []
