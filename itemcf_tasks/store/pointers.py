"""`latest.json` and the `latest` link, which show the served run to readers that do not use this package."""

import os
import secrets
from typing import Any

from itemcf_tasks.errors import DamagedFileError
from itemcf_tasks.store import checksums, files, ledger
from itemcf_tasks.store.ledger import Entry

COPY_PREFIX = ".latest-copy-"


def update(store: str) -> None:
    """Bring both in line with the ledger.

    A writer reads the ledger again after it has written, so writers that race end on the right run.
    """
    current = ledger.served(ledger.read(store))
    while True:
        _point_to(store, current)
        written = current
        current = ledger.served(ledger.read(store))
        if current == written:
            return


def wrong_pointers(store: str, current: Entry | None) -> list[str]:
    """Those of the two that do not show the served run."""
    wrong = []
    if not _has_content(f"{store}/latest.json", current):
        wrong.append(f"{store}/latest.json")
    if files.is_local(store) and _link_target(f"{store}/latest") != (current.folder if current else None):
        wrong.append(f"{store}/latest")
    return wrong


def _point_to(store: str, current: Entry | None) -> None:
    pointer = f"{store}/latest.json"
    if current is None:
        files.remove(pointer)
    elif not _has_content(pointer, current):
        files.write_record(pointer, _content(current))
    if files.is_local(store):
        _link(store, current.folder if current else None)


def _content(entry: Entry) -> dict[str, Any]:
    return entry.model_dump(mode="json", include={"run", "folder", "day", "cutoff"})


def _has_content(pointer: str, current: Entry | None) -> bool:
    try:
        found = checksums.read_record(pointer)
    except FileNotFoundError:
        return current is None
    except DamagedFileError:
        return False
    return current is not None and found == _content(current)


def _link_target(link: str) -> str | None:
    return os.readlink(link) if os.path.islink(link) else None


def _link(store: str, folder: str | None) -> None:
    link = f"{store}/latest"
    suffix = secrets.token_hex(4)
    if not os.path.islink(link) and os.path.isdir(f"{link}/lookup"):
        # The store was copied by a tool that follows links.
        os.rename(link, f"{store}/{COPY_PREFIX}{suffix}")
    is_someone_elses = os.path.lexists(link) and not os.path.islink(link)
    if is_someone_elses or _link_target(link) == folder:
        return
    if folder is None:
        os.unlink(link)
        return
    draft = f"{store}/.latest.{suffix}.draft"
    os.symlink(folder, draft)
    os.replace(draft, link)
