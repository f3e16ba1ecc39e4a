"""Scores an earlier run's lists against the events of a later run, and measures how far their lists overlap.

Only the first block of users is measured. Blocks go by hash, so that is a fair sample, and the cost has a ceiling.
"""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from itemcf_tasks.artifacts.preferences import Preferences
from itemcf_tasks.artifacts.recommendations import Recommendations
from itemcf_tasks.artifacts.run import Backtest, PublishedRun
from itemcf_tasks.moments import to_micros
from itemcf_tasks.ranking import metrics
from itemcf_tasks.store import tables
from itemcf_tasks.store.ledger import Entry

K = 10


def backtest(entry: Entry, earlier: PublishedRun, later: Recommendations) -> Backtest:
    """`entry` is the earlier run's. Only published files are read, so any two runs can be measured at any time."""
    accuracy: dict[str, Any] = {}
    if earlier.cutoff:
        accuracy = _accuracy(earlier.lists, to_micros(earlier.cutoff), later.model.preferences)
    return Backtest(against=entry.run, against_day=entry.day, overlap=overlap(earlier.lists, later), **accuracy)


def overlap(earlier: Recommendations, later: Recommendations) -> float | None:
    """The share of the later top tens that the earlier ones have too, or None if there are no later ones."""
    top = pa.concat_tables(tables.read(later.parts[:1], ["user", "item", "rank"]))
    top = top.filter(top["rank"].to_numpy() <= K)
    if not len(top):
        return None
    pairs = metrics.Truth.of(top["user"].combine_chunks(), top["item"].combine_chunks())
    earlier_parts = _parts_for_first_block(earlier, len(later.model.preferences.blocks))
    return round(float(metrics.hits(earlier_parts, pairs, K).sum() / len(top)), 5)


def _accuracy(earlier: Recommendations, cutoff: int, users: Preferences) -> dict[str, Any]:
    """The earlier lists' metrics on the events since their cut-off, or nothing if there are no such events."""
    block, _ = users.read_block(0)
    if not len(block.times):
        return {}
    is_new = (block.times >= cutoff) & (block.values > 0)
    # The lists are judged on what they were made to predict, even if the later run has another target.
    meaning = users.scoring.events.model_copy(update={"target": earlier.model.preferences.scoring.events.target})
    if meaning.target in meaning.types:
        is_new &= meaning.is_target(block)
    new_entries = np.flatnonzero(is_new)
    user_ids = block.ids.take(np.searchsorted(block.indptr, new_entries, "right") - 1)
    item_ids = users.index.ids().take(block.items[new_entries])
    truth = metrics.relevant(earlier.model, user_ids, item_ids, allow_seen=earlier.model.allow_seen)
    if not len(truth.users):
        return {}
    is_hit = metrics.hits(_parts_for_first_block(earlier, len(users.blocks)), truth, K)
    means = {name: round(float(values.mean()), 5) for name, values in metrics.per_user(is_hit, truth).items()}
    return {"users": len(truth.users), **means}


def _parts_for_first_block(lists: Recommendations, block_count: int) -> list[str]:
    """The parts that hold the users who are in the first of `block_count` blocks."""
    own_blocks = math.ceil(len(lists.model.preferences.blocks) / block_count)
    return [part for part, users in zip(lists.parts, lists.slices, strict=True) if users.block < own_blocks]
