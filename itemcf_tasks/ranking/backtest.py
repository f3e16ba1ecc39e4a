"""Scores the previous run's lists against the events that have arrived since."""

from typing import Any

import numpy as np
import pyarrow as pa

from itemcf_tasks.artifacts import blocks
from itemcf_tasks.moments import to_micros
from itemcf_tasks.ranking import metrics
from itemcf_tasks.store import tables
from itemcf_tasks.store.ledger import Entry
from itemcf_tasks.store.outputs import Output

K = 10


def backtest(entry: Entry, previous: Output, vectors: Output, scored: Output) -> dict[str, Any]:
    """On the first block of users. Blocks go by hash, so that is a fair sample, and the cost has a ceiling."""
    count = len(vectors.files["users"])
    reach = -(-len(previous.files["users"]) // count)  # the previous run's blocks that hold those users
    old_lists = _parts(previous, reach)
    result: dict[str, Any] = {"against": entry.run, "against_day": entry.day.isoformat(), "users": 0}

    block, item_ids = blocks.read(vectors.file("users")), blocks.read(vectors.file("index"))["ids"]
    if len(block["times"]) and previous.facts["cutoff"]:
        new = np.flatnonzero((block["times"] >= to_micros(entry.cutoff)) & (block["values"] > 0))
        users = block["ids"].take(np.searchsorted(block["indptr"], new, "right") - 1)
        allow_seen = previous.facts["settings"]["allow_seen"]
        truth = metrics.relevant(previous, users, item_ids.take(block["items"][new]), allow_seen)
        if len(truth.users):
            scores = metrics.per_user(metrics.hits(old_lists, truth, K), truth)
            result |= {"users": len(truth.users)} | {name: round(float(v.mean()), 5) for name, v in scores.items()}

    lists = pa.concat_tables(tables.read(_parts(scored, 1)[:1], ["user", "item", "rank"]))
    lists = lists.filter(lists["rank"].to_numpy() <= K)
    if len(lists):
        current = metrics.Truth.of(lists["user"].combine_chunks(), lists["item"].combine_chunks())
        result["overlap"] = round(float(metrics.hits(old_lists, current, K).sum() / len(lists)), 5)
    return result


def _parts(run: Output, block_count: int) -> list[str]:
    return [
        part
        for part, (block, *_) in zip(run.files["recommendations"], run.facts["slices"], strict=True)
        if block < block_count
    ]
