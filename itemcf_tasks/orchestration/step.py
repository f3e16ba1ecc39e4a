"""One job of one DAG run: what a task does in its own process, or hands to spark-submit. It needs no Airflow."""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from pydantic import BaseModel

from itemcf_tasks.api.finishing import finish, write_matrix_text
from itemcf_tasks.engines import Engine, open_engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.orchestration.processes import end_tree, is_alive
from itemcf_tasks.pipeline.graph import JOBS
from itemcf_tasks.pipeline.plan import Request, load_plan, make_plan
from itemcf_tasks.pipeline.runner import run_job
from itemcf_tasks.store import ledger


class Order(BaseModel):
    job: str
    request: Request
    plan: str | None = None  # its path; the first job makes it
    num_users: int | None = None


def carry_out(order: Order, engine: Engine) -> dict[str, Any]:
    """The paths and counters for XCom. With `skipped`, the task is to end as skipped, for that reason."""
    path = order.plan or make_plan(order.request, engine).save()
    plan, values = load_plan(path), dict[str, Any]({} if order.plan else {"plan": path})
    if not JOBS[order.job].is_in_phases(plan.settings):
        return values | {"skipped": f"the run starts at phase {plan.settings.start_phase}"}
    handed_counters = {} if order.num_users is None else {"numUsers": order.num_users}
    done = run_job(plan, order.job, engine, handed_counters)
    output = done.output
    print(f"{order.job} {'reuses' if done.reused else 'wrote'} {output.folder}: {output.manifest.counters}")
    values |= output.manifest.counters | {"path": output.folder}
    if order.job == "asMatrix" and plan.settings.end_phase < 3:
        write_matrix_text(plan, output.artifact, engine)
    if JOBS[order.job].is_result:
        entry = finish(plan, output, engine)
        served = ledger.served(ledger.read(plan.store))
        values |= {
            "run": entry.run,
            "date": entry.day.isoformat(),
            "is_latest": bool(served and served.run == entry.run),
        }
        values |= {f"backtest_{name}": value for name, value in (output.manifest.facts["backtest"] or {}).items()}
        values |= (
            {"skipped": "the form changed the input or the settings, and `publish` is not ticked"} if plan.trial else {}
        )
    return values


def _end_with(task: int) -> None:
    """A task that is killed outright cannot end its step, so the step watches it."""
    jvm = os.getppid()
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(task)
        while is_alive(watched):
            time.sleep(0.5)
    end_tree(jvm, grace=0)


def main(folder: str, task: str) -> None:
    threading.Thread(target=_end_with, args=[int(task)], daemon=True).start()
    order = Order.model_validate_json(Path(folder, "order.json").read_text())
    secrets = json.loads(Path(folder, "secrets.json").read_text())
    try:
        with open_engine("spark", conf=secrets, measure=order.request.settings.similarity_classname) as engine:
            values = carry_out(order, engine)
    except ItemcfError as error:
        values = {"error": str(error)}
    Path(folder, "values.json").write_text(json.dumps(values))


if __name__ == "__main__":
    main(*sys.argv[1:])
