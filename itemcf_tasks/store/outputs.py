"""A job writes into the folder of its own attempt, and commits by writing the manifest last.

An output is a function of its key. So all committed attempts of a key are alike, and a late one harms nothing.
"""

import posixpath
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from itemcf_tasks.store import files, layout

MANIFEST = "manifest.json"


class JobRecord(BaseModel, frozen=True):
    """What is remembered of a job that has run."""

    seconds: float
    counters: dict[str, int]
    settings: dict[str, Any] = {}  # the job's own group
    notes: list[str] = []  # what the job had to tell the user


class Manifest(JobRecord, frozen=True):
    format: int = layout.FORMAT
    job: str
    upstream: dict[str, JobRecord] = {}  # every job that this output depends on
    files: dict[str, int]  # the size of each file, by its path relative to the attempt's folder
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
            if not files.exists(f"{folder}/{MANIFEST}"):
                remove(folder)
        raise


def commit(folder: str, manifest: Manifest, durable: bool) -> None:
    files.write_json(f"{folder}/{MANIFEST}", manifest.model_dump(mode="json"), durable=durable)


def read_manifest(folder: str) -> Manifest:
    return Manifest.model_validate(files.read_json(f"{folder}/{MANIFEST}"))


def is_whole(folder: str, manifest: Manifest) -> bool:
    """Whether all the attempt's files are there at their full size."""
    return all(files.info(resolve(folder, path)).size == size for path, size in manifest.files.items())


def find(key_folder: str) -> tuple[str, Manifest] | None:
    """The folder and the manifest of a key's first attempt that is committed and whole."""
    for folder in filter(layout.is_attempt, files.children(key_folder)):
        with suppress(FileNotFoundError, ValueError):
            manifest = read_manifest(folder)
            if is_whole(folder, manifest):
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
    while path.startswith("../"):
        folder = folder.rpartition("/")[0]
        path = path.removeprefix("../")
    return f"{folder}/{path}"
