"""From ratings to a published run."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

from pydantic import ValidationError

from itemcf_tasks.api.finishing import finish, write_matrix_text
from itemcf_tasks.api.staging import Data, staged
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.lookup import Store
from itemcf_tasks.pipeline import publishing
from itemcf_tasks.pipeline.graph import RESULT_JOB
from itemcf_tasks.pipeline.plan import Plan, Request, make_plan
from itemcf_tasks.pipeline.runner import Done, committed, run_jobs
from itemcf_tasks.settings import explain
from itemcf_tasks.settings.config import absolute
from itemcf_tasks.store.ledger import Entry

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    entry: Entry | None  # None if the run stopped before its last phase
    counters: dict[str, int]


def fit(data: Data | None = None, store: str | os.PathLike[str] | None = None, **keywords: Any) -> Store:
    """Turn ratings into published recommendations, as `itemcf run` does, and return the store.

    `data` is a pandas, Polars, Arrow or Spark frame, or any input of `itemcf run`. It may be a list of those, or a
    dictionary of them by event type. The keywords are the command's flags: every setting, and `config`, `name`,
    `as_of`, `force`, `trial`, `engine`, `threads`, `master` and `conf`.
    """
    outcome = run(data, store, **keywords)
    why_not_served = outcome.entry and publishing.why_not_served(outcome.plan.store, outcome.entry.run)
    if why_not_served:
        logger.warning("%s", why_not_served)
    return Store(outcome.plan.store)


def run(
    data: Data | None,
    store: str | os.PathLike[str] | None,
    *,
    as_of: date | str | None = None,
    force: bool = False,
    trial: bool = False,
    on_jobs_done: Callable[[list[Done]], None] = lambda jobs: None,
    **keywords: Any,
) -> Outcome:
    """`on_jobs_done` is called before the run is published, which may be refused."""
    with staged(keywords) as stage:
        settings = stage.options.settings
        inputs = stage.inputs(data)
        store = absolute(os.fspath(store)) if store else stage.options.deployment.store
        if not store:
            raise ItemcfError("say where the results go, with --output STORE")
        try:
            request = Request.model_validate(
                {"input": inputs, "store": store, "settings": settings, "as_of": as_of, "trial": trial, "force": force}
            )
        except ValidationError as error:
            raise explain(error) from None

        with stage.options.open_engine(settings) as engine:
            plan = make_plan(request, engine)
            if not RESULT_JOB.is_in_phases(settings) or not committed(plan, RESULT_JOB.name):
                plan.save()
            jobs = list(run_jobs(plan, engine))
            on_jobs_done(jobs)
            outputs = {done.output.manifest.job: done.output for done in jobs}
            if RESULT_JOB.name not in outputs:
                if "asMatrix" in outputs:
                    write_matrix_text(plan, outputs["asMatrix"].artifact, engine)
                return Outcome(plan, entry=None, counters={})
            entry = finish(plan, outputs[RESULT_JOB.name], engine)

    counters = outputs[RESULT_JOB.name].manifest.counters
    if not counters["SIMILARITIES"]:
        logger.warning("Found no similar items, because %s.", publishing.why_empty(counters, settings))
    return Outcome(plan, entry, counters)
