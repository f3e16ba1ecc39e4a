"""The JSON routes, which are those of `itemcf serve`."""

from itemcf_tasks.explorer.access import Chosen
from itemcf_tasks.lookup import Run
from itemcf_tasks.server.routes import make_router


def _chosen_run(recommender: Chosen) -> Run:
    return recommender.open()


router = make_router(_chosen_run, is_preloaded=False)
