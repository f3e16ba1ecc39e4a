"""Scores the previous run's lists against the events that have arrived since.

Only the first block of users is measured. Blocks go by hash, so that is a fair sample, and the cost has a ceiling.
"""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from itemcf_tasks.artifacts.recommendations import Recommendations
from itemcf_tasks.artifacts.run import Backtest, PublishedRun
from itemcf_tasks.artifacts.users import UserBlock, UserVectors
from itemcf_tasks.moments import to_micros
from itemcf_tasks.ranking import metrics
from itemcf_tasks.store import tables
from itemcf_tasks.store.ledger import Entry

K = 10


def backtest(entry: Entry, previous: PublishedRun, users: UserVectors, lists: Recommendations) -> Backtest:
    measured: dict[str, Any] = {}
    if users.is_timed and previous.cutoff:
        measured = _accuracy(previous.lists, to_micros(previous.cutoff), users)
    return Backtest(against=entry.run, against_day=entry.day, overlap=overlap(previous.lists, lists), **measured)


def overlap(earlier: Recommendations, later: Recommendations) -> float | None:
    """The share of the later top tens that the earlier ones have too, or None if there are no later ones."""
    top = pa.concat_tables(tables.read(later.parts[:1], ["user", "item", "rank"]))
    top = top.filter(top["rank"].to_numpy() <= K)
    if not len(top):
        return None
    pairs = metrics.Truth.of(top["user"].combine_chunks(), top["item"].combine_chunks())
    earlier_parts = _parts_for_first_block(earlier, len(later.model.preferences.blocks))
    return round(float(metrics.hits(earlier_parts, pairs, K).sum() / len(top)), 5)


def _accuracy(earlier: Recommendations, cutoff: int, users: UserVectors) -> dict[str, Any]:
    block = UserBlock.read(users.blocks[0])
    new_entries = np.flatnonzero((block.times >= cutoff) & (block.values > 0))
    user_ids = block.ids.take(np.searchsorted(block.indptr, new_entries, "right") - 1)
    item_ids = users.index.ids().take(block.items[new_entries])
    truth = metrics.relevant(earlier.model, user_ids, item_ids, earlier.model.allow_seen)
    if not len(truth.users):
        return {}
    is_hit = metrics.hits(_parts_for_first_block(earlier, len(users.blocks)), truth, K)
    means = {name: round(float(values.mean()), 5) for name, values in metrics.per_user(is_hit, truth).items()}
    return {"users": len(truth.users), **means}


def _parts_for_first_block(lists: Recommendations, block_count: int) -> list[str]:
    """The parts that hold the users who are in the first of `block_count` blocks."""
    own_blocks = math.ceil(len(lists.model.preferences.blocks) / block_count)
    return [part for part, users in zip(lists.parts, lists.slices, strict=True) if users.block < own_blocks]
