"""What became of each run, as entries that are added and never changed.

What is served is a function of the entries, so runs that overlap need no lock, even on an object store.
docs/production.md states that function in words.
"""

import logging
import secrets
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Literal

from pydantic import BaseModel

from itemcf_tasks.errors import DamagedFileError, ItemcfError
from itemcf_tasks.store import checksums, files, layout

logger = logging.getLogger(__name__)


# With other fields forbidden, damage to the name of the record's checksum is noticed too.
class Entry(BaseModel, frozen=True, extra="forbid"):
    """A finished run, a withdrawal of one, or a rollback to one."""

    status: Literal["published", "trial", "held", "withdrawn", "rollback"]
    run: str
    folder: str  # relative to the store
    day: date
    cutoff: datetime  # 00:00 on the run's date, or its start if it was given no date
    started: datetime  # when the run or the rollback started, so that a slow run cannot pass its successor
    entered: datetime | None = None  # when the entry was added; format 1 has none
    is_dated: bool = False
    events_end: datetime | None = None  # just after the newest event of a run that was given no date
    reason: str | None = None  # why the run was held back
    label: str | None = None  # the Airflow run id
    abandoned: str | None = None  # of a rollback: the run that was served before it
    ends_on: date | None = None  # of a rollback: the earliest date whose run can end it
    until: datetime | None = None  # the newest cut-off that this run is served in place of

    @property
    def rank(self) -> tuple[datetime, datetime, str]:
        return self.cutoff, self.started, self.run

    @property
    def events_before(self) -> datetime:
        """The run used no event of this moment or later."""
        return self.events_end or self.cutoff

    def is_ended_by(self, run: "Entry") -> bool:
        """Whether the run ends this rollback."""
        return run.started > self.started and run.day >= self.first_day_to_end

    @property
    def first_day_to_end(self) -> date:
        # A rollback of format 1 has only the cut-off of the newest run at the time.
        return self.ends_on or (self.until or self.cutoff).date()


def add(store: str, entry: Entry) -> None:
    """Each entry is written twice, because losing one could bring back a run that was rolled back."""
    uri = f"{store}/ledger/{entry.run}-{secrets.token_hex(4)}.json"
    record = entry.model_dump(mode="json") | {"entered": datetime.now(UTC).isoformat()}
    files.write_record(copy_of(uri), record)
    files.write_record(uri, record)


def remove(uri: str) -> None:
    files.remove(uri)
    files.remove(copy_of(uri))


def copy_of(uri: str) -> str:
    folder, _, name = uri.rpartition("/")
    return f"{folder}/copies/{name}"


def records(store: str) -> dict[str, Entry]:
    """The entries as they were written, by URI."""
    found = {}
    unreadable = []
    for uri in layout.records_in(f"{store}/ledger"):
        try:
            found[uri] = _read_entry(uri)
        except FileNotFoundError:  # Retention has just removed it.
            continue
        except DamagedFileError:
            unreadable.append(uri)
    if unreadable:
        _check_dispensable(store, unreadable[0], list(found.values()))
    return found


@lru_cache(maxsize=20_000)
def _read_entry(uri: str) -> Entry:
    try:
        return files.read_record(uri, Entry)
    except DamagedFileError:
        if not files.exists(copy_of(uri)):
            raise
        return files.read_record(copy_of(uri), Entry)


def _check_dispensable(store: str, unreadable: str, others: list[Entry]) -> None:
    """An entry that has no copy is passed over only if latest.json confirms that the same run is served without it."""
    current = served(_resolve(others))
    pointer = {}
    with suppress(FileNotFoundError, DamagedFileError):
        pointer = checksums.read_record(f"{store}/latest.json")
    if pointer.get("run") != (current.run if current else None):
        raise ItemcfError(
            f"the ledger entry {unreadable} is damaged, so it is not certain which run is served. "
            "Delete that file, and then run again or choose a run with `itemcf rollback --run`"
        )
    logger.warning("The ledger entry %s is damaged, and is passed over. It can be deleted.", unreadable)


def read(store: str) -> list[Entry]:
    """The entries in order of cut-off, and then of start."""
    return _resolve(list(records(store).values()))


def _resolve(written: list[Entry]) -> list[Entry]:
    """A withdrawal replaces the entry that it withdraws, and a run that was rebuilt replaces its damaged attempt."""
    withdrawn = {(entry.run, entry.started) for entry in written if entry.status == "withdrawn"}
    finished = [entry for entry in written if entry.status not in ("rollback", "withdrawn")]
    finished.sort(key=lambda entry: (entry.entered or entry.started, entry.folder))
    folders = {entry.run: entry.folder for entry in finished}
    entries = []
    for entry in written:
        if entry.status == "published" and (entry.run, entry.started) in withdrawn:
            continue
        folder = folders.get(entry.run, entry.folder)
        entries.append(entry if folder == entry.folder else entry.model_copy(update={"folder": folder}))
    return sorted(entries, key=lambda entry: entry.rank)


def published(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.status == "published"]


def rollbacks(entries: list[Entry]) -> list[Entry]:
    """In the order in which they were made."""
    return sorted((entry for entry in entries if entry.status == "rollback"), key=lambda entry: entry.started)


def trusted(entries: list[Entry]) -> list[Entry]:
    """The published entries, without those that were rolled back from and not returned to."""
    abandoned_at: dict[str, datetime] = {}
    for rollback in rollbacks(entries):
        if rollback.abandoned:
            abandoned_at[rollback.abandoned] = rollback.started
        abandoned_at.pop(rollback.run, None)
    return [
        entry
        for entry in published(entries)
        if entry.run not in abandoned_at or entry.started > abandoned_at[entry.run]
    ]


def candidates(entries: list[Entry]) -> list[Entry]:
    """The entries that may be served. The last one is, and each would be if those after it were withdrawn."""
    runs = trusted(entries)
    made = rollbacks(entries)
    if not made:
        return runs
    rollback = made[-1]
    target_ranks = [
        entry.rank
        for entry in entries
        if entry.run == rollback.run and entry.status in ("published", "withdrawn") and entry.started < rollback.started
    ]
    later = [entry for entry in runs if rollback.is_ended_by(entry)]
    limit = max(target_ranks, default=rollback.rank)  # The run that was rolled back to may have been removed since.
    up_to_target = [entry for entry in runs if entry.rank <= limit and not rollback.is_ended_by(entry)]
    return up_to_target + later


def served(entries: list[Entry]) -> Entry | None:
    ranked = candidates(entries)
    return ranked[-1] if ranked else None


def fallbacks(entries: list[Entry]) -> list[Entry]:
    """The candidates other than the served run. A rollback goes to the last of them that is whole."""
    ranked = candidates(entries)
    return [entry for entry in ranked if entry.run != ranked[-1].run]


def runs(entries: list[Entry]) -> list[Entry]:
    """One entry for each run: the newest in which it is published, if there is one."""
    own = [entry for entry in entries if entry.status != "rollback"]
    own.sort(key=lambda entry: (entry.status == "published", entry.started))
    by_run = {entry.run: entry for entry in own}
    return sorted(by_run.values(), key=lambda entry: entry.rank)


def choose(store: str, as_of: date | None = None, run: str | None = None) -> Entry:
    """A run by its id or by its date, or else the one that is served."""
    entries = read(store)
    if run:
        found = [entry for entry in runs(entries) if entry.run.startswith(run)]
        if len(found) != 1:
            raise ItemcfError(f"{len(found) or 'no'} runs have the id {run}: `itemcf runs {store}` lists them")
        return found[0]
    if as_of:
        return _result_of_day(store, entries, as_of)
    current = served(entries)
    if current is None:
        raise ItemcfError(f"nothing is published in {store} yet: `itemcf runs {store}` lists its runs")
    # An export needs this to replace the rows of a newer run that has been rolled back or withdrawn.
    newest_cutoff = max(entry.cutoff for entry in entries if entry.status in ("published", "withdrawn"))
    return current.model_copy(update={"until": newest_cutoff})


def _result_of_day(store: str, entries: list[Entry], day: date) -> Entry:
    result = results_by_day(entries).get(day)
    if not result:
        raise ItemcfError(f"no run is published for {day}: `itemcf runs {store}` lists the dates")
    return result


def results_by_day(entries: list[Entry]) -> dict[date, Entry]:
    """The published run that stands for each date."""
    trusted_entries = set(trusted(entries))
    current = served(entries)
    # A run without a date has seen events of the day itself, so it stands for the day only if no dated run does.
    best_last = sorted(
        published(entries), key=lambda entry: (entry in trusted_entries, entry.is_dated, entry == current, entry.rank)
    )
    return {entry.day: entry for entry in best_last}
