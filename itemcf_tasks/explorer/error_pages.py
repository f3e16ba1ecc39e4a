"""Answers a failed request for a page with a page that says what is wrong. The JSON routes get JSON."""

import logging
import re
from urllib.parse import quote, urlencode

import pyarrow as pa
from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler, request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from itemcf_tasks.errors import DamagedFileError, ItemcfError
from itemcf_tasks.explorer.problems import Problem, Unreadable
from itemcf_tasks.explorer.rendering import render, render_alone

log = logging.getLogger(__name__)


def install(app: FastAPI) -> None:
    app.exception_handler(Problem)(_on_problem)
    app.exception_handler(HTTPException)(_on_refusal)
    app.exception_handler(RequestValidationError)(_on_bad_parameter)
    for kind in (ItemcfError, OSError, pa.ArrowException):
        app.exception_handler(kind)(_on_unreadable)


def _on_problem(request: Request, problem: Problem) -> Response:
    if _is_for_json(request):
        return JSONResponse({"detail": str(problem)}, problem.status)
    return _page(request, problem, problem.status)


def _on_unreadable(request: Request, error: Exception) -> Response:
    log.warning("Could not answer %s", request.url.path, exc_info=error)
    heading = "This run is damaged" if isinstance(error, DamagedFileError) else "These results cannot be read"
    return _on_problem(request, Unreadable(heading, str(error)))


async def _on_bad_parameter(request: Request, error: RequestValidationError) -> Response:
    if _is_for_json(request):
        return await request_validation_exception_handler(request, error)
    faults = " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
    return _page(request, Problem("This address has a missing or wrong parameter", faults), 422)


async def _on_refusal(request: Request, error: HTTPException) -> Response:
    if _is_for_json(request):
        return await http_exception_handler(request, error)
    status = error.status_code
    if status in (401, 403) and not getattr(request.state, "is_signed_in", False):
        return _lead_to_sign_in(request)
    if status == 403:
        problem = Problem("You may not read this DAG", "Ask your Airflow's administrator for permission to read it.")
    elif status == 404:
        problem = Problem("There is no such page", "Check the address.")
    else:
        problem = Problem("The request was refused", error.detail)
    return _page(request, problem, status)


def _lead_to_sign_in(request: Request) -> Response:
    """A browser follows `Refresh` to Airflow's sign-in, which leads back here. A program still sees the status 401."""
    here = quote(request.scope["path"])
    if request.url.query:
        here += f"?{request.url.query}"
    sign_in = f"{request.base_url.path}api/v2/auth/login?{urlencode({'next': here})}"
    problem = Problem("You are not signed in", "Your session may have expired.")
    response = render_alone(problem, status=401, link=sign_in, link_text="Sign in")
    response.headers["Refresh"] = f"0; url={sign_in}"
    return response


def _page(request: Request, problem: Problem, status: int) -> Response:
    site = getattr(request.state, "site", None)
    if site:
        return render("problem", site, status=status, problem=problem)
    return render_alone(problem, status, link=f"{request.scope['root_path']}/", link_text="Go to the explorer")


def _is_for_json(request: Request) -> bool:
    own_path = request.scope["path"].removeprefix(request.scope["root_path"])
    return bool(re.match(r"/dags/[^/]+/api/", own_path))
