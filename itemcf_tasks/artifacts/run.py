"""A finished run: the output of publish."""

from datetime import date, datetime
from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from itemcf_tasks.artifacts.base import Artifact, File, Rows, Stored
from itemcf_tasks.artifacts.catalog import Catalog
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.matrices import IndexedMatrix
from itemcf_tasks.artifacts.recommendations import Recommendations
from itemcf_tasks.artifacts.scoring import Calibration
from itemcf_tasks.store.outputs import JobRecord


class Backtest(Stored, frozen=True):
    """How the previous run's lists did on the events since, and how much of them this run's lists repeat."""

    against: str  # the previous run's id
    against_day: date
    users: int = 0  # who had a list then, and a new item since; without any, there are no metrics
    ndcg: float | None = None
    precision: float | None = None
    recall: float | None = None
    map: float | None = None
    hit_rate: float | None = None
    overlap: float | None = None

    @model_serializer(mode="wrap")
    def _without_unmeasured(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if value is not None}


class PublishedRun(Artifact, frozen=True):
    """A run's results, and all that look-ups need. Every file is inside the run's own folder."""

    run: str  # its id
    cutoff: datetime | None  # None where the input has no times
    input: list[str]
    read: list[str]  # how the input was read, in words
    settings: dict[str, Any]  # of the jobs that ran
    jobs: dict[str, JobRecord]
    backtest: Backtest | None
    lists: Recommendations
    similarities: IndexedMatrix  # before the business rules, which look-ups apply
    similarity_parts: list[File]  # the same as Parquet
    catalog: Catalog | None
    calibration: Calibration | None = None
    rejected: File | None
    timeline: File | None = None  # a Timeline; None where the input has no times, and in format 1

    @property
    def index(self) -> ItemIndex:
        return self.lists.model.index

    def counters(self) -> dict[str, int]:
        """Those of all the jobs."""
        return {name: count for job in self.jobs.values() for name, count in job.counters.items()}

    def rows(self) -> Rows:
        return self.lists.rows()
