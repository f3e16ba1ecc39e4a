"""Runs one job of a plan, or all of them, and reuses every output that is already committed."""

import importlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, get_type_hints

from itemcf_tasks.artifacts.base import Artifact, Output, load
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.jobs.step import RunContext, Step
from itemcf_tasks.pipeline.graph import JOBS, RESULT_JOB, Job, lineage
from itemcf_tasks.pipeline.plan import Plan
from itemcf_tasks.pipeline.versions import code_version
from itemcf_tasks.store import files, outputs
from itemcf_tasks.store.outputs import JobRecord, Manifest

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Done:
    output: Output[Any]
    reused: bool


def run_jobs(plan: Plan, engine: Engine, until: str = RESULT_JOB.name) -> Iterator[Done]:
    """Run the plan's phases up to a job. A finished run is not repeated, even after its work has been cleaned up."""
    jobs = [job for job in lineage(until, plan.settings) if job.is_in_phases(plan.settings)]
    if RESULT_JOB in jobs and (finished := committed(plan, RESULT_JOB.name)):
        jobs = [RESULT_JOB]
        for record in finished.manifest.upstream.values():
            _log_notes(record)
    counters: dict[str, int] = {}
    for job in jobs:
        logger.info("[phase %d] %s", job.phase, job.name)
        done = run_job(plan, job.name, engine, counters)
        counters |= done.output.manifest.counters
        yield done


def run_job(plan: Plan, name: str, engine: Engine, handed_counters: Mapping[str, int] | None = None) -> Done:
    """`handed_counters` are counters of earlier jobs, as the caller carried them here."""
    output = committed(plan, name)
    done = Done(output or _compute(plan, JOBS[name], engine, handed_counters or {}), reused=output is not None)
    _log_notes(done.output.manifest)
    return done


def committed(plan: Plan, name: str) -> Output[Any] | None:
    job = JOBS[name]
    found = outputs.find(plan.key_folder(job))
    if found is None:
        return None
    folder, manifest = found
    return load(folder, manifest, kind=get_type_hints(_run_function(job))["return"])


def required(plan: Plan, name: str) -> Output[Any]:
    if output := committed(plan, name):
        return output
    missing = next(job for job in lineage(name, plan.settings) if not committed(plan, job.name))
    raise ItemcfError(
        f"{missing.name} has no output for this input and these settings: run phase {missing.phase} first "
        f"(--start-phase {missing.phase}; in Airflow, clear {missing.name} with its downstream tasks)"
    )


def _compute(plan: Plan, job: Job, engine: Engine, handed_counters: Mapping[str, int]) -> Output[Any]:
    if code_version(job, plan.settings) != plan.code_versions[job.name]:
        raise ItemcfError(
            "itemcf or the measure has changed since the run started: "
            "run again, or in Airflow clear the first task with its downstream tasks"
        )
    started = time.perf_counter()
    inputs = {
        parameter: required(plan, name) if JOBS[name].is_needed(plan.settings) else None
        for parameter, name in job.reads.items()
    }
    upstream = _records([output.manifest for output in inputs.values() if output])
    settings = plan.settings.only_group(job.settings)
    with outputs.attempt(plan.key_folder(job)) as folder:
        step = Step(
            settings=settings,
            side_files=plan.side_files_of(job),
            engine=engine,
            folder=folder,
            key=plan.keys[job.name],
            run=_context(plan),
            upstream=upstream,
            handed_counters=handed_counters,
        )
        artifacts = {parameter: output.artifact if output else None for parameter, output in inputs.items()}
        artifact = _run_function(job)(step, **artifacts)
        manifest = Manifest(
            job=job.name,
            seconds=round(time.perf_counter() - started, 3),
            counters=artifact.counters(),
            settings=settings.model_dump(mode="json"),
            notes=artifact.notes(),
            upstream=upstream,
            files={outputs.relative(folder, uri): files.info(uri).size for uri in artifact.all_files()},
            facts=artifact.to_facts(partial(outputs.relative, folder)),
        )
        outputs.commit(folder, manifest, durable=job.is_result)
    return Output(folder, manifest, artifact)


def _run_function(job: Job) -> Callable[..., Artifact]:
    return importlib.import_module(f"itemcf_tasks.jobs.{job.module}").run


def _records(inputs: list[Manifest]) -> dict[str, JobRecord]:
    """The records of these jobs and of all the jobs before them, in running order."""
    records = {}
    for manifest in inputs:
        records.update(manifest.upstream)
        records[manifest.job] = manifest.record
    return {name: records[name] for name in JOBS if name in records}


def _context(plan: Plan) -> RunContext:
    return RunContext(
        store=plan.store,
        input=plan.input,
        sources=plan.sources,
        started=plan.started,
        as_of=plan.as_of,
        cutoff=plan.cutoff,
        nightly=plan.nightly,
        third_is_value=plan.third_is_value,
        lists_read=plan.lists_read,
    )


def _log_notes(record: JobRecord) -> None:
    for note in record.notes:
        logger.info("%s", note)
