"""A job writes into a folder of its own attempt, and commits by writing the manifest last.

An output is a function of its key, so all committed attempts of a key are alike, and a late one harms nothing.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files, layout


@dataclass(frozen=True)
class Result:
    counters: dict[str, int]
    files: dict[str, list[str]]  # by role; they may be an upstream job's
    facts: dict[str, Any] = field(default_factory=dict)  # what later jobs need to know about the files


@dataclass(frozen=True, kw_only=True)
class Output(Result):
    job: str
    folder: str
    seconds: float

    def file(self, role: str) -> str:
        return self.files[role][0]


@contextmanager
def attempt(home: str, job: str, key: str) -> Iterator[str]:
    folder = f"{layout.job_folder(home, job)}/{key}/{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}"
    try:
        yield folder
    except Exception:
        with suppress(OSError):
            if not files.exists(f"{folder}/manifest.json"):  # once committed, another run may be using it
                remove(folder)
        raise


def commit(folder: str, job: str, result: Result, seconds: float) -> Output:
    base = _base(folder, job)
    manifest = {
        "format": layout.FORMAT,
        "job": job,
        "seconds": round(seconds, 3),
        "counters": result.counters,
        "facts": result.facts,
        "files": {
            role: [[uri.removeprefix(base), files.info(uri).size] for uri in uris]
            for role, uris in result.files.items()
        },
    }
    files.write_json(f"{folder}/manifest.json", manifest, durable=job == "publish")
    return _output(folder, manifest)


def read(folder: str) -> Output:
    return _output(folder, files.read_json(f"{folder}/manifest.json"))


def whole(folder: str) -> Output | None:
    """The attempt's output, if it is committed and all its files are there at their full size."""
    try:
        manifest = files.read_json(f"{folder}/manifest.json")
    except (FileNotFoundError, ValueError):
        return None
    base, listed = _base(folder, manifest["job"]), [entry for role in manifest["files"].values() for entry in role]
    return _output(folder, manifest) if all(files.info(base + path).size == size for path, size in listed) else None


def published(folder: str) -> Output:
    if output := whole(folder):
        return output
    raise ItemcfError(f"files of the run in {folder} are missing or damaged: run it again, or use `itemcf rollback`")


def find(home: str, job: str, key: str) -> Output | None:
    attempts = filter(layout.is_attempt, files.children(f"{layout.job_folder(home, job)}/{key}"))
    return next(filter(None, map(whole, attempts)), None)


def remove(folder: str) -> None:
    """Remove an attempt, its manifest first. Files that someone else put there stay."""
    files.remove(f"{folder}/manifest.json")
    for uri, entry in reversed(files.listing(folder, recursive=True).items()):
        if not entry.is_file:
            files.remove_if_empty(uri)
        elif layout.is_ours(uri):
            files.remove(uri)
    files.remove_if_empty(folder)


def _base(folder: str, job: str) -> str:
    """What a manifest's paths are relative to, so that a store can move. A run holds all of its own files."""
    return (folder if job == "publish" else folder.rsplit("/", 3)[0]) + "/"


def _output(folder: str, manifest: dict[str, Any]) -> Output:
    base = _base(folder, manifest["job"])
    found = {role: [base + path for path, _ in entries] for role, entries in manifest["files"].items()}
    return Output(
        manifest["counters"], found, manifest["facts"], job=manifest["job"], folder=folder, seconds=manifest["seconds"]
    )
