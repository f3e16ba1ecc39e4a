"""The explorer's web app."""

from collections.abc import Awaitable, Callable

from airflow.api_fastapi.core_api.security import get_user, requires_access_dag
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from itemcf_tasks.explorer import api, pages
from itemcf_tasks.explorer.access import Missing, Readable
from itemcf_tasks.explorer.rendering import render

# The pages run with the user's Airflow session, so nothing inline may run, and nothing may come from elsewhere.
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


def create_app() -> FastAPI:
    # Airflow leaves a plugin's routes open, and the generated docs would escape these dependencies.
    app = FastAPI(openapi_url=None, redirect_slashes=False, dependencies=[Depends(get_user)])
    app.get("/")(_first_recommender)
    may_read = [Depends(requires_access_dag("GET"))]
    app.include_router(pages.router, prefix="/dags/{dag_id}", dependencies=may_read)
    app.include_router(api.router, prefix="/dags/{dag_id}/api", dependencies=may_read)
    app.exception_handler(Missing)(_say_missing)
    app.middleware("http")(_add_headers)
    return app


def _first_recommender(names: Readable) -> Response:
    if not names:
        raise HTTPException(403, "You may not read the DAG of any recommender.")
    return RedirectResponse(f"dags/{names[0]}/run")


def _say_missing(request: Request, missing: Missing) -> Response:
    if site := getattr(request.state, "site", None):
        return render("missing", site, status=404, missing=missing)
    return JSONResponse({"detail": f"{missing.heading}. {missing.advice}"}, 404)


async def _add_headers(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await answer(request)
    response.headers.update(HEADERS)
    return response
