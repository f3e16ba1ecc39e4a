"""The JSON routes, which are those of `itemcf serve`."""

from fastapi import APIRouter, Depends, Request

from itemcf_tasks.explorer.access import Chosen
from itemcf_tasks.server.routes import add_routes


def _open_run(request: Request, recommender: Chosen) -> None:
    request.state.run = recommender.open()


router = APIRouter(dependencies=[Depends(_open_run)])
add_routes(router, prefix="", run_of=lambda request: request.state.run, is_preloaded=False)
