"""Runs one job of a plan, or all of them, reusing every output that is already committed."""

import importlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.pipeline.graph import JOBS, Job, lineage
from itemcf_tasks.pipeline.plan import Plan, measure_code
from itemcf_tasks.store import outputs
from itemcf_tasks.store.outputs import Output


@dataclass(frozen=True)
class Done:
    output: Output
    reused: bool


def committed(plan: Plan, name: str) -> Output | None:
    return outputs.find(_home(plan, name), name, plan.keys[name])


def required(plan: Plan, name: str) -> Output:
    if output := committed(plan, name):
        return output
    missing = next(job for job in lineage(name) if job.is_needed(plan.settings) and not committed(plan, job.name))
    raise ItemcfError(
        f"{missing.name} has no output for this input and these settings: run phase {missing.phase} first "
        f"(--start-phase {missing.phase}; in Airflow, clear {missing.name} with its downstream tasks)"
    )


def run_job(plan: Plan, name: str, engine: Engine, num_users: int | None = None) -> Done:
    """`num_users` is toUserVectors' counter, as the caller carried it here."""
    if output := committed(plan, name):
        return Done(output, reused=True)
    if JOBS[name].phase == 1 and measure_code(plan.settings) != plan.measure_code:
        raise ItemcfError(
            "the measure has changed since the run started: run again, or clear readRatings and all after it"
        )
    started = time.perf_counter()
    # A published run records the counters of every job, so publish reads all their manifests.
    reads = lineage(name)[:-1] if name == "publish" else [JOBS[read] for read in JOBS[name].reads]
    inputs = {job.name: required(plan, job.name) for job in reads if job.is_needed(plan.settings)}
    home, key = _home(plan, name), plan.keys[name]
    with outputs.attempt(home, name, key) as folder:
        result = importlib.import_module(JOBS[name].module).run(Step(plan, engine, inputs, folder, num_users))
        return Done(outputs.commit(folder, name, result, time.perf_counter() - started), reused=False)


def run_jobs(
    plan: Plan, engine: Engine, until: str = "publish", announce: Callable[[Job], None] = lambda job: None
) -> Iterator[Done]:
    """Run the plan's phases up to a job. A finished run is not repeated, even after its work was cleaned up."""
    jobs = [job for job in lineage(until) if job.is_needed(plan.settings) and job.is_in_phases(plan.settings)]
    if JOBS["publish"] in jobs and committed(plan, "publish"):
        jobs = [JOBS["publish"]]
    num_users = None
    for job in jobs:
        announce(job)
        done = run_job(plan, job.name, engine, num_users)
        num_users = done.output.counters.get("numUsers", num_users)
        yield done


def _home(plan: Plan, name: str) -> str:
    return plan.store if name == "publish" else plan.work
