"""Runs one job of a plan, or all of them, and reuses every output that is already committed."""

import importlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, cast, get_type_hints

from itemcf_tasks.artifacts.base import Artifact, Output, load
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import DamagedFileError, ItemcfError
from itemcf_tasks.jobs.step import RunContext, Step
from itemcf_tasks.pipeline.graph import JOBS, RESULT_JOB, Job, lineage
from itemcf_tasks.pipeline.plan import Plan
from itemcf_tasks.pipeline.recording import RecordingEngine
from itemcf_tasks.pipeline.versions import code_version
from itemcf_tasks.store import checksums, files, layout, outputs
from itemcf_tasks.store.outputs import JobRecord, Manifest

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Done:
    """A job's output, and whether an earlier attempt had already made it."""

    output: Output[Any]
    reused: bool


def run_jobs(plan: Plan, engine: Engine, until: str = RESULT_JOB.name) -> Iterator[Done]:
    """Run the plan's phases up to a job. A finished run is not repeated, even after its work has been cleaned up."""
    jobs = [job for job in lineage(until, plan.settings) if job.is_in_phases(plan.settings)]
    finished = committed(plan, RESULT_JOB.name) if RESULT_JOB in jobs else None
    if finished:
        for record in [*finished.manifest.upstream.values(), finished.manifest]:
            _log_notes(record)
        yield Done(finished, reused=True)
        return
    # The caller reads the last job's output itself, so no later job would notice damage to it.
    if jobs and RESULT_JOB not in jobs and _has_damaged_output(plan, jobs[-1]):
        _recompute_damaged(plan, lineage(jobs[-1].name, plan.settings), engine)
    counters: dict[str, int] = {}
    for job in jobs:
        logger.info("[phase %d] %s", job.phase, job.name)
        done = run_job(plan, job.name, engine, counters)
        counters |= done.output.manifest.counters
        yield done


def run_job(plan: Plan, name: str, engine: Engine, handed_counters: Mapping[str, int] | None = None) -> Done:
    """Run one job, unless it has an output already.

    `handed_counters` are counters of earlier jobs, as the caller carried them here.
    """
    output = committed(plan, name)
    is_reused = output is not None
    if output is None:
        compute = partial(_compute, plan, JOBS[name], engine, handed_counters or {})
        try:
            output = compute()
        except DamagedFileError as error:
            _log_damage(error)
            earlier_jobs = [job for job in lineage(name, plan.settings) if job.name != name]
            _recompute_damaged(plan, earlier_jobs, engine)
            output = compute()
    _log_notes(output.manifest)
    return Done(output, reused=is_reused)


def committed(plan: Plan, name: str) -> Output[Any] | None:
    """The job's output for this plan, if it has one."""
    job = JOBS[name]
    # An intermediate file is checked by the job that reads it, but no job reads the result.
    found = outputs.find(plan.key_folder(job), read_files=job.is_result)
    if found is None:
        return None
    folder, manifest = found
    return load(folder, manifest, kind=get_type_hints(_run_function(job))["return"])


def _has_damaged_output(plan: Plan, job: Job) -> bool:
    output = committed(plan, job.name)
    if output is None:
        return False
    try:
        for uri in output.artifact.all_files():
            files.open_file(uri).close()  # Opening a file checks it.
    except DamagedFileError as error:
        _log_damage(error)
        return True
    return False


def _recompute_damaged(plan: Plan, jobs: list[Job], engine: Engine) -> None:
    for job in jobs:
        for attempt in layout.attempts_in(plan.key_folder(job)):
            if outputs.is_committed(attempt) and outputs.is_damaged(attempt):
                # Later outputs that share a file with it are then incomplete, and so are computed again too.
                outputs.remove(attempt)
    for job in jobs:
        if not committed(plan, job.name):
            _compute(plan, job, engine, handed_counters={})


def required(plan: Plan, name: str) -> Output[Any]:
    """The job's output for this plan, or an error that says what to run first."""
    output = committed(plan, name)
    if output:
        return output
    missing = next(job for job in lineage(name, plan.settings) if not committed(plan, job.name))
    raise ItemcfError(
        f"{missing.name} has no output for this input and these settings: run phase {missing.phase} first "
        f"(--start-phase {missing.phase}; in Airflow, clear {missing.name} with its downstream tasks)"
    )


def _compute(plan: Plan, job: Job, engine: Engine, handed_counters: Mapping[str, int]) -> Output[Any]:
    """Run the job in a new attempt, and commit its output."""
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
    with outputs.attempt(plan.key_folder(job)) as folder, checksums.recording(folder) as written:
        step = Step(
            settings=settings,
            side_files=plan.side_files_of(job),
            engine=cast(Engine, RecordingEngine(engine, folder, written)),
            folder=folder,
            key=plan.keys[job.name],
            run=_context(plan),
            upstream=upstream,
            handed_counters=handed_counters,
        )
        artifacts = {parameter: output.artifact if output else None for parameter, output in inputs.items()}
        artifact = _run_function(job)(step, **artifacts)
        sizes, own_checksums = outputs.contents(folder, artifact.all_files(), written)
        manifest = Manifest(
            job=job.name,
            seconds=round(time.perf_counter() - started, 3),
            counters=artifact.counters(),
            settings=settings.model_dump(mode="json"),
            notes=artifact.notes(),
            upstream=upstream,
            files=sizes,
            checksums=own_checksums,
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


def _log_damage(error: DamagedFileError) -> None:
    logger.warning("%s %s, so it is computed again.", error.uri, error.fault)


def _log_notes(record: JobRecord) -> None:
    for note in record.notes:
        logger.info("%s", note)
