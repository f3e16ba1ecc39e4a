"""A recommender's store as one request sees it, and the run that the request is about."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal
from zoneinfo import ZoneInfo

from itemcf_tasks.explorer.problems import Missing
from itemcf_tasks.lookup import Run, Store
from itemcf_tasks.pipeline import publishing
from itemcf_tasks.store import ledger
from itemcf_tasks.store.ledger import Entry

Status = Literal["served", "published", "trial", "held back", "rolled back", "withdrawn"]

_open_store = cache(Store)  # A store keeps its latest runs open.


@dataclass(frozen=True)
class Recommender:
    name: str
    store: str
    entries: list[Entry]  # the store's ledger
    zone: ZoneInfo
    pinned: str | None = None  # the run that the request asks for, if not the served one
    dag_run: str | None = None  # the DAG run through which the request came to that run

    @cached_property
    def runs(self) -> list[Entry]:
        """One entry for each run, the oldest first."""
        return ledger.runs(self.entries)

    @cached_property
    def served(self) -> Entry | None:
        return ledger.served(self.entries)

    @cached_property
    def entry(self) -> Entry | None:
        """The run in view. Several DAG runs can share a run, and each has an entry with its own id and date."""
        if not self.pinned:
            return self.served
        own = self.made_by(self.dag_run) if self.dag_run else None
        return own if own and own.run == self.pinned else self.find(self.pinned)

    def one_for_each_date(self) -> list[Entry]:
        """The run that stands for each date, the oldest first. A date whose runs were all rolled back has none."""
        by_day = ledger.results_by_day(self.entries)
        return [by_day[day] for day in sorted(by_day) if by_day[day].run in self._trusted_runs]

    def find(self, run_id: str) -> Entry | None:
        return self._runs_by_id.get(run_id)

    def made_by(self, dag_run: str) -> Entry | None:
        """A cleared DAG run keeps its id, so the last of its entries counts."""
        own = [entry for entry in self._outcomes if entry.label == dag_run]
        return max(own, key=lambda entry: entry.started, default=None)

    def dag_runs_of(self, run_id: str) -> list[str]:
        """The DAG run that made this run, and then those that reused it."""
        own = sorted((entry for entry in self._outcomes if entry.run == run_id), key=lambda entry: entry.started)
        return list(dict.fromkeys(entry.label for entry in own if entry.label))

    @cached_property
    def _outcomes(self) -> list[Entry]:
        """The entries that say how a DAG run ended. A rollback's entry only repeats the label of its target."""
        return [entry for entry in self.entries if entry.status != "rollback"]

    def status(self, entry: Entry) -> Status:
        """What has become of the entry's run. A run that was a trial for one DAG run may be published by another."""
        if self.served and self.served.run == entry.run:
            return "served"
        outcome = self._runs_by_id[entry.run].status
        if outcome == "trial":
            return "trial"
        if outcome == "held":
            return "held back"
        if outcome == "withdrawn":
            return "withdrawn"
        return "published" if entry.run in self._trusted_runs else "rolled back"

    @cached_property
    def _runs_by_id(self) -> dict[str, Entry]:
        return {entry.run: entry for entry in self.runs}

    @cached_property
    def _trusted_runs(self) -> set[str]:
        return {entry.run for entry in ledger.trusted(self.entries)}

    def why_not_served(self, entry: Entry) -> str | None:
        """Words to follow "because", or None for the served run."""
        return publishing.cause_of_not_serving(self.entries, entry.run)

    def folder(self, entry: Entry) -> str:
        return f"{self.store}/{entry.folder}"

    def in_view(self) -> Entry:
        if self.entry:
            return self.entry
        if self.pinned:
            raise no_such_run()
        raise Missing("Nothing is published yet", "Trigger the DAG. Trials and held-back runs are in the history.")

    def open(self, entry: Entry | None = None) -> Run:
        """The run of this entry, or else the run in view."""
        run_id = (entry or self.in_view()).run
        return _open_store(self.store).run(run_id=run_id)


def no_such_run() -> Missing:
    return Missing("There is no such run", "Retention may have removed it. The history lists the runs that remain.")
