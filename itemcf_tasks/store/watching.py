"""Tells a long-lived reader which run is served, without reading the ledger on every call."""

import os
import threading
import time
from typing import NamedTuple

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files, ledger
from itemcf_tasks.store.ledger import Entry

MAX_AGE = 1.0  # seconds for which an answer is reused, unless a local store shows a change before then


class _Answer(NamedTuple):
    entry: Entry | None
    error: str  # why there is no entry
    version: object
    expires: float


class ServedRunWatch:
    """A change is noticed at once on a local disk, and within `max_age` on an object store. Threads may share it."""

    def __init__(self, store: str, max_age: float = MAX_AGE) -> None:
        self._store = store
        self._max_age = max_age
        self._answer: _Answer | None = None
        self._reading = threading.Lock()

    def entry(self) -> Entry:
        """The served run's entry. As `ledger.choose`, this raises ItemcfError if nothing is served."""
        with self._reading:
            # The version is taken first, so that a change during the reading is noticed by the next call.
            version = self._version()
            answer = self._answer
            if answer is None or answer.version != version or time.monotonic() >= answer.expires:
                answer = self._read(version)
                self._answer = answer
        if answer.entry is None:
            raise ItemcfError(answer.error)
        return answer.entry

    def _read(self, version: object) -> _Answer:
        entry = None
        error = ""
        try:
            entry = ledger.choose(self._store)
        except ItemcfError as raised:
            error = str(raised)
        return _Answer(entry, error, version, expires=time.monotonic() + self._max_age)

    def _version(self) -> object:
        if not files.is_local(self._store):
            return None
        # Two entries can be added within one tick of the file system's clock, but latest.json is then a new file.
        return _version_of(f"{self._store}/ledger"), _version_of(f"{self._store}/latest.json")


def _version_of(path: str) -> tuple[int, int] | None:
    try:
        state = os.stat(path)
    except FileNotFoundError:
        return None
    return state.st_ino, state.st_mtime_ns
