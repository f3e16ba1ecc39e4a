"""A run's identity: its cut-off, the state of its input files, and its settings."""

import hashlib
import inspect
import json
import secrets
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.pipeline.graph import JOBS
from itemcf_tasks.ratings import sources
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings import MEASURES, SIDE_FILES, Settings
from itemcf_tasks.store import files, layout


class Request(BaseModel):
    """What a user, or the scheduler, asks for."""

    input: list[str]
    store: str
    settings: Settings
    as_of: date | None = None
    nightly: bool = False  # the date only says which night this is, so input without times is acceptable
    trial: bool = False  # finish, but leave what is served alone
    force: bool = False  # publish a run that would be held back
    label: str | None = None  # the Airflow run id
    third_is_value: bool = False  # however large, as Mahout's commands have it

    @property
    def cutoff(self) -> datetime | None:
        if self.as_of is None:
            return None
        return datetime.combine(self.as_of, time(), ZoneInfo(self.settings.timezone)).astimezone(UTC)

    @property
    def work(self) -> str:
        return layout.work_folder(self.store, self.settings.temp_dir)


class Plan(Request):
    """A request bound to the files as they were when it started. Every job of a run reads the same plan."""

    started: datetime
    sources: list[Source]
    side_files: dict[str, list[Source]]
    lists_read: list[str]  # how the side files are read
    measure_code: str | None

    @cached_property
    def keys(self) -> dict[str, str]:
        """For each job, a digest of all that its output depends on."""
        values = self.settings.model_dump()
        values |= {name: [found, values["encoding"]] for name, found in self.side_files.items()}
        values["similarity_classname"] = [values["similarity_classname"], self.measure_code]
        source = [layout.FORMAT, self.sources, self.cutoff, self.settings.profile == "mahout", self.third_is_value]
        keys: dict[str, str] = {}
        for job in JOBS.values():
            upstream = [keys[name] for name in job.reads] or source
            keys[job.name] = _digest([job.name, upstream, [values[name] for name in job.settings]])
        return keys

    @property
    def run_id(self) -> str:
        return self.keys["publish"]

    def save(self) -> str:
        layout.create(self.store)
        uri = f"{self.store}/plans/{self.run_id}-{secrets.token_hex(4)}.json"
        files.write_json(uri, self.model_dump(mode="json"))
        return uri


def load_plan(uri: str) -> Plan:
    return Plan.model_validate(files.read_json(uri))


def saved_plans(store: str) -> dict[str, Plan]:
    """The plans of recent runs, finished or not, by path and oldest first."""
    plans = {}
    for uri in filter(layout.is_record, files.children(f"{store}/plans")):
        with suppress(FileNotFoundError, ValueError):  # just cleaned up, damaged, or another version's
            plans[uri] = load_plan(uri)
    return dict(sorted(plans.items(), key=lambda entry: entry[1].started))


def make_plan(request: Request, engine: Engine) -> Plan:
    now, settings = datetime.now(UTC), request.settings
    if request.as_of and request.as_of.year < 1900:
        raise ItemcfError(f"the date {request.as_of} is before any event")
    if request.cutoff and request.cutoff > now + timedelta(days=1):
        raise ItemcfError(f"the date {request.as_of} is in the future; its run would outrank every run until then")
    ours = (request.store, request.work)
    found = sources.find(request.input, engine, leave_out=ours)
    side_files = {name: sources.find([path]) for name in SIDE_FILES if (path := getattr(settings, name))}
    return Plan(
        **dict(request),
        started=now,
        sources=sources.within(found, request.cutoff, settings.window, ZoneInfo(settings.timezone)),
        side_files=side_files,
        lists_read=_lists_read(side_files, settings),
        measure_code=measure_code(settings),
    )


def _lists_read(side_files: dict[str, list[Source]], settings: Settings) -> list[str]:
    if not side_files:
        return []
    from itemcf_tasks.ratings.reading import describe_lists

    return describe_lists(side_files, settings)


def measure_code(settings: Settings) -> str | None:
    if settings.similarity_classname in MEASURES:
        return None
    from itemcf_tasks.measures import load_measure

    return _digest(Path(inspect.getfile(type(load_measure(settings)))).read_text())


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]
