"""What became of each run, as entries that are only ever added.

What is served is a function of the entries, so runs that overlap need no lock, also on an object store.
"""

import os
import secrets
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import Literal

from pydantic import BaseModel

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files, layout


class Entry(BaseModel, frozen=True):
    status: Literal["published", "trial", "held", "rollback"]
    run: str
    folder: str  # relative to the store
    day: date
    cutoff: datetime
    started: datetime  # of the run, not of its publishing, so that a late attempt cannot pass its successor
    is_dated: bool = False  # cut off at the start of its day, and not at its newest event
    reason: str | None = None
    label: str | None = None
    until: datetime | None = None  # a rollback holds until a cut-off after this is published
    abandoned: str | None = None  # the run that a rollback left

    @property
    def rank(self) -> tuple[datetime, datetime, str]:
        """A folder's name holds its attempt's time, so a run that was mended passes its damaged attempt."""
        return self.cutoff, self.started, self.folder


def records(store: str) -> dict[str, Entry]:
    found = {}
    for uri in filter(layout.is_record, files.children(f"{store}/ledger")):
        with suppress(FileNotFoundError):  # retention has just removed it
            found[uri] = _entry(uri)
    return found


@lru_cache(maxsize=20_000)
def _entry(uri: str) -> Entry:
    return Entry.model_validate(files.read_json(uri))


def read(store: str) -> list[Entry]:
    """In order of cut-off, and then of start."""
    return sorted(records(store).values(), key=lambda entry: entry.rank)


def add(store: str, entry: Entry) -> None:
    files.write_json(f"{store}/ledger/{entry.run}-{secrets.token_hex(4)}.json", entry.model_dump(mode="json"))


def published(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.status == "published"]


def served(entries: list[Entry]) -> Entry | None:
    if not (runs := published(entries)):
        return None
    rollbacks = [entry for entry in entries if entry.until and entry.until >= runs[-1].cutoff]
    return max(rollbacks, key=lambda entry: entry.started, default=runs[-1])


def runs(entries: list[Entry]) -> list[Entry]:
    """One entry for each run: its publishing, if it has one."""
    ranked = sorted((e for e in entries if e.status != "rollback"), key=lambda e: (e.status == "published", e.started))
    return sorted({entry.run: entry for entry in ranked}.values(), key=lambda entry: entry.rank)


def choose(store: str, as_of: date | None = None, run: str | None = None) -> Entry:
    """A run by its id or by its date, or else the one that is served."""
    entries = read(store)
    current = served(entries)
    if run:
        found = [entry for entry in runs(entries) if entry.run.startswith(run)]
        if len(found) != 1:
            raise ItemcfError(f"{len(found) or 'no'} runs have the id {run}: `itemcf runs {store}` lists them")
        return found[0]
    if current is None:
        raise ItemcfError(f"nothing is published in {store} yet: `itemcf runs {store}` lists its runs")
    if as_of is None:
        return current
    preferred = (
        [entry for entry in among if entry.day == as_of] for among in ([*trusted(entries), current], published(entries))
    )
    if not (found := next(filter(None, preferred), [])):
        raise ItemcfError(f"no run is published for {as_of}: `itemcf runs {store}` lists the dates")
    return ([entry for entry in found if entry.is_dated] or found)[-1]


def trusted(entries: list[Entry]) -> list[Entry]:
    """The published runs, without those that a rollback has left and none has returned to."""
    abandoned: set[str | None] = set()
    for entry in sorted((entry for entry in entries if entry.until), key=lambda entry: entry.started):
        abandoned = (abandoned | {entry.abandoned}) - {entry.run}
    return [entry for entry in published(entries) if entry.run not in abandoned]


def update_pointers(store: str) -> None:
    """Bring `latest.json` and the `latest` link, which are for readers without this package, in line.

    Whoever writes last looks again afterwards, so writers that race end on the right run.
    """
    pointer, written = f"{store}/latest.json", None
    while (current := served(read(store))) and current != written:
        content = current.model_dump(mode="json", include={"run", "folder", "day", "cutoff"})
        if not files.exists(pointer) or files.read_json(pointer) != content:
            files.write_json(pointer, content)
        if files.is_local(store):
            _link(store, current.folder)
        written = current


def _link(store: str, folder: str) -> None:
    link, mark = f"{store}/latest", secrets.token_hex(4)
    if not os.path.islink(link) and os.path.isdir(f"{link}/lookup"):  # a copy of the store followed the link
        os.rename(link, f"{store}/.latest-copy-{mark}")
    if not os.path.lexists(link) or (os.path.islink(link) and os.readlink(link) != folder):
        os.symlink(folder, draft := f"{store}/.latest.{mark}.draft")
        os.replace(draft, link)
