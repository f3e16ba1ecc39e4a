"""A run's identity: its cut-off, the state of its input files, and its settings."""

import hashlib
import json
import logging
import secrets
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, field_validator

from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import DamagedFileError, ItemcfError
from itemcf_tasks.pipeline.graph import JOBS, RESULT_JOB, Job
from itemcf_tasks.pipeline.versions import code_version
from itemcf_tasks.ratings import sources
from itemcf_tasks.ratings.listing import describe_passed_over
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings import SIDE_FILES, Settings
from itemcf_tasks.settings.inputs import normalise
from itemcf_tasks.store import files, layout

logger = logging.getLogger(__name__)


class Request(BaseModel):
    """What a user, or the scheduler, asks for."""

    input: list[str]
    store: str
    settings: Settings
    as_of: date | None = None
    nightly: bool = False  # The date only says which night this is, so input without times is acceptable.
    trial: bool = False  # Finish the run, but leave what is served alone.
    force: bool = False  # Publish a run that would be held back.
    label: str | None = None  # the Airflow run id
    third_is_value: bool = False  # Mahout's commands take the third field for the value, however large it is.

    @field_validator("input")
    @classmethod
    def _without_passwords(cls, names: list[str]) -> list[str]:
        return [normalise(name) for name in names]

    @property
    def cutoff(self) -> datetime | None:
        if self.as_of is None:
            return None
        return datetime.combine(self.as_of, time(), ZoneInfo(self.settings.timezone)).astimezone(UTC)

    @property
    def work(self) -> str:
        return layout.work_folder(self.store, self.settings.temp_dir)


class Plan(Request, extra="forbid"):
    """A request bound to the files as they were when it started. Every job of a run reads the same plan."""

    started: datetime
    sources: list[Source]
    side_files: dict[str, list[Source]]
    lists_read: list[str]  # how the side files are read, in words
    code_versions: dict[str, str]  # by job

    @cached_property
    def keys(self) -> dict[str, str]:
        """For each job, a digest of all that its output depends on."""
        the_input: list[Any] = [layout.FORMAT, self.sources, self.cutoff, self.third_is_value]
        keys: dict[str, str] = {}
        for name, version in self.code_versions.items():
            job = JOBS[name]
            if job.is_needed(self.settings):
                upstream = [keys.get(read) for read in job.reads.values()] if job.reads else the_input
                settings = self.settings.only_group(job.settings).model_dump() | self.side_files_of(job)
                keys[name] = _digest([name, version, upstream, settings])
        return keys

    @property
    def run_id(self) -> str:
        return self.keys[RESULT_JOB.name]

    @property
    def day(self) -> date:
        """The run's date. A run that was given none is as of the moment at which it started."""
        return self.as_of or self.started.astimezone(ZoneInfo(self.settings.timezone)).date()

    def side_files_of(self, job: Job) -> dict[str, list[Source]]:
        return {name: found for name, found in self.side_files.items() if name in job.settings.model_fields}

    def outputs_folder(self, job: Job) -> str:
        """The folder that has one folder for each of the job's keys."""
        return layout.runs_folder(self.store) if job.is_result else layout.job_folder(self.work, job.name)

    def key_folder(self, job: Job) -> str:
        return f"{self.outputs_folder(job)}/{self.keys[job.name]}"

    def save(self) -> str:
        """Write the plan into the store, and return its URI."""
        layout.create(self.store)
        uri = f"{self.store}/plans/{self.run_id}-{secrets.token_hex(4)}.json"
        files.write_record(uri, self.model_dump(mode="json"))
        return uri


def load_plan(uri: str) -> Plan:
    return files.read_record(uri, Plan)


def saved_plans(store: str) -> dict[str, Plan]:
    """The plans of recent runs, finished or not, by path and oldest first."""
    plans = {}
    for uri in layout.records_in(f"{store}/plans"):
        # A plan may just have been cleaned up, or be damaged, or belong to another release.
        with suppress(FileNotFoundError, DamagedFileError):
            plans[uri] = load_plan(uri)
    return dict(sorted(plans.items(), key=lambda entry: entry[1].started))


def make_plan(request: Request, engine: Engine) -> Plan:
    """Find the request's files, and record the state that they are in."""
    now = datetime.now(UTC)
    settings = request.settings
    if request.as_of and request.as_of.year < 1900:
        raise ItemcfError(f"the date {request.as_of} is before any event")
    if request.cutoff and request.cutoff > now:
        raise ItemcfError(
            f"the date {request.as_of} is in the future in the time zone {settings.timezone}: "
            "to use every event up to now, run without a date"
        )
    ours = (request.store, request.work)
    for place in ours:
        layout.check_place(place)
    found = sources.search(request.input, engine, leave_out=ours)
    for line in describe_passed_over(found.passed_over):
        logger.info("%s", line)
    side_paths = {name: getattr(settings, name) for name in SIDE_FILES}
    side_files = {name: sources.find([path]) for name, path in side_paths.items() if path}
    return Plan(
        **dict(request),
        started=now,
        sources=sources.within(found.sources, request.cutoff, settings.window, ZoneInfo(settings.timezone)),
        side_files=side_files,
        lists_read=_lists_read(side_files, settings),
        code_versions={job.name: code_version(job, settings) for job in JOBS.values()},
    )


def _lists_read(side_files: dict[str, list[Source]], settings: Settings) -> list[str]:
    if not side_files:
        return []
    from itemcf_tasks.ratings.reading import describe_lists  # This brings in Numba.

    lines = describe_lists(side_files, settings)
    for line in lines:
        logger.info("Read %s", line)
    return lines


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]
