"""What a job is given besides the artifacts that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Generic, TypeVar

from itemcf_tasks.engines import Engine
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings.fields import Group
from itemcf_tasks.store.outputs import JobRecord

G = TypeVar("G", bound=Group)


@dataclass(frozen=True)
class RunContext:
    """What was asked of the run as a whole, apart from its settings."""

    store: str
    input: list[str]
    sources: list[Source]
    started: datetime
    as_of: date | None
    cutoff: datetime | None
    nightly: bool
    third_is_value: bool
    lists_read: list[str]  # how the side files are read, in words


@dataclass(frozen=True)
class Step(Generic[G]):
    settings: G  # the job's own group
    side_files: Mapping[str, list[Source]]  # the files that those settings name, by setting
    engine: Engine
    folder: str  # this attempt's own
    key: str
    run: RunContext
    upstream: Mapping[str, JobRecord]  # every job that this one depends on
    handed_counters: Mapping[str, int]  # what the caller carried here from earlier jobs; in Airflow, by XCom

    def path(self, name: str, number: int = 0) -> str:
        return f"{self.folder}/{name}-{number:05}.arrow"

    def paths(self, name: str, count: int) -> list[str]:
        return [self.path(name, number) for number in range(count)]
