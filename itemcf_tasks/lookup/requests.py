"""Whom a list is computed for: the owner of a basket, or a visitor with what they have done since the run."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.preferences import EntryWeights
from itemcf_tasks.artifacts.users import UserBlock
from itemcf_tasks.ranking.ranker import Ranker


@dataclass(frozen=True)
class Visitor:
    """One user's vector, and how much each entry counts."""

    block: UserBlock
    entries: EntryWeights
    is_stored: bool  # If not, there are no ratings to take a mean of, and the visitor is on no list of allowed pairs.


def with_basket(user_id: pa.Array, items: Array) -> Visitor:
    """Someone who has just these items, which are distinct and in order, and which all count alike."""
    ones = np.ones(len(items), np.float32)
    block = UserBlock(user_id, np.array([0, len(items)]), items, values=ones, times=np.empty(0, np.int64))
    return Visitor(block, EntryWeights(ones), is_stored=False)


def with_recent(visitor: Visitor, recent: list[int], ranker: Ranker) -> Visitor:
    """The visitor after they have had these items too, the oldest first."""
    old = visitor.block
    events = ranker.rule.scoring.events
    # A run of format 1 has stored its weights, but not how they came from the values.
    old_values = visitor.entries.weights if ranker.model.weights.is_of_format_1 else old.values
    items = np.array(sorted({*old.items.tolist(), *recent}), np.uint32)
    old_entries = items.searchsorted(old.items)
    new_entries = items.searchsorted(np.array(recent, np.uint32))

    def merged(old_column: Array, default: float, dtype: type, new: Array | float) -> Array:
        column: Array = np.zeros(len(items), dtype)
        column[old_entries] = old_column if len(old_column) else default
        column[new_entries] = new
        return column

    newest = max(events.clock or 0, int(old.times.max(initial=0)))
    block = UserBlock(
        ids=old.ids,
        indptr=np.array([0, len(items)]),
        items=items,
        values=merged(old_values, 0, np.float32, new=old_values.max(initial=1)),
        times=merged(old.times, 0, np.int64, new=newest + np.arange(1, len(recent) + 1)),
        frequencies=merged(old.frequencies, 1, np.float32, new=1) if len(old.frequencies) else old.frequencies,
    )
    if events.types:
        target_bits = events.target_bits & (2 ** len(events.types) - 1)
        block = replace(block, types=merged(old.types, 0, np.uint16, new=target_bits))
    return Visitor(block, ranker.rule.weigh(block), visitor.is_stored)
