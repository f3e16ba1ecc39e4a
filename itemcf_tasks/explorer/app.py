"""The explorer's web app."""

from collections.abc import Awaitable, Callable

from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from itemcf_tasks.explorer import api, error_pages, pages
from itemcf_tasks.explorer.access import Readable
from itemcf_tasks.explorer.problems import Forbidden
from itemcf_tasks.explorer.rendering import STYLE_HASH

# The pages run with the user's Airflow session, so no inline script may run, and nothing may come from elsewhere.
HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src 'self' '{STYLE_HASH}'; script-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


def create_app() -> FastAPI:
    # Airflow leaves a plugin's routes open, and the generated docs would escape these dependencies.
    app = FastAPI(openapi_url=None, redirect_slashes=False, dependencies=[Depends(_require_sign_in)])
    app.get("/")(_first_recommender)
    may_read = [Depends(requires_access_dag("GET"))]
    app.include_router(pages.router, prefix="/dags/{dag_id}", dependencies=may_read)
    app.include_router(api.router, prefix="/dags/{dag_id}/api", dependencies=may_read)
    error_pages.install(app)
    app.middleware("http")(_add_headers)
    return app


def _require_sign_in(request: Request, user: GetUserDep) -> None:
    # Airflow answers 403 both to an invalid token and to a lack of permission. This tells them apart.
    request.state.is_signed_in = True


def _first_recommender(names: Readable) -> Response:
    if not names:
        raise Forbidden("You may not read the DAG of any recommender", "Ask your Airflow's administrator for access.")
    return RedirectResponse(f"dags/{names[0]}/run")


async def _add_headers(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await answer(request)
    response.headers.update(HEADERS)
    return response
