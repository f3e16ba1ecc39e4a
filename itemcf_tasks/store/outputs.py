"""A job writes into the folder of its own attempt, and commits by writing the manifest last.

An output is a function of its key. So all committed attempts of a key are alike, and a late one harms nothing.
"""

import posixpath
import secrets
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from itemcf_tasks.errors import DamagedFileError
from itemcf_tasks.store import checksums, files, layout
from itemcf_tasks.store.checksums import MANIFEST, Content

VISIBLE_WITHIN = 70.0  # seconds. By default, NFS remembers for up to a minute that a file did not exist.


class JobRecord(BaseModel, frozen=True):
    """What is remembered of a job that has run."""

    seconds: float
    counters: dict[str, int]
    settings: dict[str, Any] = {}  # the job's own group
    notes: list[str] = []  # what the job had to tell the user


# With other fields forbidden, damage to the name of the record's checksum is noticed too.
class Manifest(JobRecord, frozen=True, extra="forbid"):
    format: int = layout.FORMAT
    job: str
    upstream: dict[str, JobRecord] = {}  # every job that this output depends on
    files: dict[str, int]  # the size of each file, by its path relative to the attempt's folder
    checksums: dict[str, str] = {}  # of the files inside the attempt's folder; format 1 has none
    facts: dict[str, Any]  # the fields of the job's artifact

    @property
    def record(self) -> JobRecord:
        return JobRecord(seconds=self.seconds, counters=self.counters, settings=self.settings, notes=self.notes)


@contextmanager
def attempt(key_folder: str) -> Iterator[str]:
    """The name of a new attempt's folder, which is removed again if the attempt fails."""
    folder = f"{key_folder}/{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}"
    try:
        yield folder
    except Exception:
        with suppress(OSError):
            # Once it is committed, another run may be using it.
            if not is_committed(folder):
                remove(folder)
        raise


def contents(folder: str, uris: list[str], written: Mapping[str, Content]) -> tuple[dict[str, int], dict[str, str]]:
    """The sizes and the checksums for a manifest. `written` has what the attempt's tasks say that they wrote."""
    sizes = {}
    own_checksums = {}
    for uri in uris:
        path = relative(folder, uri)
        content = written.get(uri)
        sizes[path] = _visible_size(uri, expected=content.size if content else None)
        # A file that is shared with an earlier job has its checksum in that job's manifest.
        if uri.startswith(f"{folder}/"):
            own_checksums[path] = (content or checksums.content_of(uri)).checksum
    return sizes, own_checksums


def _visible_size(uri: str, expected: int | None) -> int:
    """Wait until a file that another machine may have written can be seen from this one."""
    deadline = time.monotonic() + VISIBLE_WITHIN
    while True:
        size: int | None = files.info(uri).size
        if size is not None and expected in (size, None):
            return size
        if time.monotonic() >= deadline:
            raise OSError(
                f"{uri} was written by a task, but cannot be seen whole from here: "
                "the store must be on a file system that the driver and all executors share"
            )
        time.sleep(0.2)


def commit(folder: str, manifest: Manifest, durable: bool) -> None:
    files.write_record(f"{folder}/{MANIFEST}", manifest.model_dump(mode="json"), durable=durable)


def is_committed(folder: str) -> bool:
    return files.exists(f"{folder}/{MANIFEST}")


def read_manifest(folder: str) -> Manifest:
    return files.read_record(f"{folder}/{MANIFEST}", Manifest)


def damage(folder: str, manifest: Manifest, read_files: bool) -> list[DamagedFileError]:
    """What is wrong with an attempt's files. Their sizes are compared, and with `read_files` their checksums too."""

    def fault_of(path: str) -> DamagedFileError | None:
        uri = resolve(folder, path)
        size = files.info(uri).size
        if size is None:
            return DamagedFileError(uri, "is missing")
        if size != manifest.files[path]:
            return DamagedFileError(uri)
        if read_files and path in manifest.checksums and checksums.content_of(uri).checksum != manifest.checksums[path]:
            return DamagedFileError(uri)
        return None

    if files.is_local(folder) and not read_files:
        faults = list(map(fault_of, manifest.files))
    else:
        with ThreadPoolExecutor(8) as pool:
            faults = list(pool.map(fault_of, manifest.files))
    return [fault for fault in faults if fault]


def is_damaged(folder: str) -> bool:
    """Read all of a committed attempt."""
    try:
        return bool(damage(folder, read_manifest(folder), read_files=True))
    except DamagedFileError:
        return True


def find(key_folder: str, read_files: bool = False) -> tuple[str, Manifest] | None:
    """The folder and the manifest of a key's first attempt that is committed and shows no damage."""
    for folder in layout.attempts_in(key_folder):
        with suppress(FileNotFoundError, DamagedFileError):
            manifest = read_manifest(folder)
            if not damage(folder, manifest, read_files):
                return folder, manifest
    return None


def remove(folder: str) -> None:
    """Remove an attempt, its manifest first. Files that someone else put there stay."""
    files.remove(f"{folder}/{MANIFEST}")
    for uri, entry in reversed(files.listing(folder, recursive=True).items()):
        if not entry.is_file:
            files.remove_if_empty(uri)
        elif layout.is_ours(uri):
            files.remove(uri)
    files.remove_if_empty(folder)


def relative(folder: str, uri: str) -> str:
    """Manifests hold relative paths, so that a store can be moved. An earlier job's file starts with `../`."""
    return posixpath.relpath(f"/{uri}", start=f"/{folder}")


def resolve(folder: str, path: str) -> str:
    """The URI of a path that `relative` gave."""
    while path.startswith("../"):
        folder = folder.rpartition("/")[0]
        path = path.removeprefix("../")
    return f"{folder}/{path}"
