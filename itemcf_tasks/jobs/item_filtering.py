"""itemFiltering: read the pairs to exclude, the only pairs to allow, and the only items to allow.

Pairs are sorted by the hash of their user, so that any block of users finds its own in one range.
"""

from functools import partial

import numpy as np

from itemcf_tasks import ids
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.ratings.reading import read_list
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings import Settings
from itemcf_tasks.store.outputs import Result

ROLES = {"filter_file": "excluded", "user_item_file": "listed", "items_file": "allowed"}


def run(step: Step) -> Result:
    given = {name: found for name, found in step.plan.side_files.items() if name in ROLES}
    read = partial(_read, step.inputs["itemIDIndex"].file("index"), step.settings, step.folder)
    written = {ROLES[name]: chunks for name, chunks in zip(given, step.engine.map(read, given.items()), strict=True)}
    names = {"excluded": "PAIRS_EXCLUDED", "listed": "PAIRS_ALLOWED", "allowed": "ITEMS_ALLOWED"}
    counters = {names[role]: sum(chunks.values()) for role, chunks in written.items()}
    return Result(counters, {role: list(chunks) for role, chunks in written.items()})


def _read(index: str, settings: Settings, folder: str, task: tuple[str, list[Source]]) -> dict[str, int]:
    name, found = task
    known, written = blocks.read(index)["ids"], dict[str, int]()
    for chunk in read_list(name, found, settings):
        items = ids.find(chunk["item"], known)
        block = {"items": items[items >= 0].astype(np.uint32)}
        if "user" in chunk:
            users = chunk["user"].filter(items >= 0)
            hashes = ids.hashes(users)
            order = np.argsort(hashes)
            block = {"items": block["items"][order], "user_ids": users.take(order), "hashes": hashes[order]}
        written[blocks.write(f"{folder}/{ROLES[name]}-{len(written):05}.arrow", block)] = len(block["items"])
    return written
