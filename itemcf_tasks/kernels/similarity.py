"""The similarities of some items to a range of other items, cut to the best as they are computed.

An item's dot products are the sum of its users' rows. So the item's terms (see product.py) are its users.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.compile import BOOL, FLOAT, array_type, callback, helper, jitable, kernel
from itemcf_tasks.kernels.keys import pack
from itemcf_tasks.kernels.product import (
    UNTOUCHED,
    Terms,
    Workspace,
    add_term,
    collect,
    is_dense,
    multiply,
    new_workspace,
)
from itemcf_tasks.kernels.top_k import TopLists, new_key_buffer, offer, push

_ENTRIES_IN_CACHE = 1 << 17
_SUMS_IN_BATCH = 1 << 19
_MOST_ITEMS_IN_BATCH = 128
_NOT_IN_BATCH = -1


class Items(NamedTuple):
    """Consecutive items, whose neighbours are wanted."""

    first: int
    indptr: Array  # (n_items + 1,) where each item's terms start
    terms: Terms


class Candidates(NamedTuple):
    """Consecutive items that may become neighbours. The two arrays are the entries of the users' rows."""

    first: int
    width: int
    columns: Array  # counted from `first`
    values: Array


class Norms(NamedTuple):
    as_item: Array  # (n_all_items,) the measure's `a`
    as_neighbour: Array  # (n_all_items,) the measure's `b`
    constants: Array


class Scratch(NamedTuple):
    work: Workspace
    keys: Array
    own_column: Array  # (1,) the one column that an item skips
    batch_sums: Array  # (n_items_in_batch, n_candidates)
    batch_cursors: Array  # (n_items_in_batch,) each item's next term


def new_scratch(width: int, count: int, is_two_way: bool) -> Scratch:
    batch_width = width if is_two_way else 0
    batch_size = int(np.clip(_SUMS_IN_BATCH // max(batch_width, 1), 1, _MOST_ITEMS_IN_BATCH))
    return Scratch(
        work=new_workspace(width),
        keys=new_key_buffer(count),
        own_column=np.empty(1, np.uint32),
        batch_sums=np.full((batch_size, batch_width), UNTOUCHED),
        batch_cursors=np.empty(batch_size, np.int64),
    )


@functools.cache
def compile_measure(similarity: Callable[[float, float, float, Array], float], cached: bool) -> Any:
    """Compile the loop that turns one item's dot products into a measure's similarities."""
    jitable(similarity)

    def finish(dots: Array, norm: float, norms: Array, constants: Array, is_reversed: bool, scores: Array) -> None:
        for position in range(len(dots)):
            a = norms[position] if is_reversed else norm
            b = norm if is_reversed else norms[position]
            score = np.float32(similarity(dots[position], a, b, constants))
            # NaN fails this test too.
            scores[position] = score if abs(score) < np.inf else -np.inf

    numbers = array_type(np.float64)
    constants = array_type(np.float64, readonly=True)
    return callback(finish, (numbers, FLOAT, numbers, constants, BOOL, array_type(np.float32)), cached)


@kernel(writes=["item_lists", "candidate_lists", "scratch"])
def compare(
    items: Items,
    candidates: Candidates,
    norms: Norms,
    measure: Any,
    is_two_way: bool,
    item_lists: TopLists,
    candidate_lists: TopLists,
    scratch: Scratch,
) -> None:
    """Offer each item's list its similarities to the candidates.

    measure: what `compile_measure` gave.
    is_two_way: the terms hold only candidates numbered below the item, and each candidate is offered the item too.
    item_lists: a list for each of the items.
    candidate_lists: a list for each of the candidates, used only if `is_two_way`.
    """
    work = scratch.work
    norms_as_item = norms.as_item[candidates.first :]
    norms_as_neighbour = norms.as_neighbour[candidates.first :]
    for row in range(len(items.indptr) - 1):
        item = items.first + row
        found = _dot_products(items, row, candidates, is_two_way, scratch)
        _apply(measure, found, norms.as_item[item], norms_as_neighbour, norms.constants, False, work)
        offer(item_lists, row, work.found, work.scores, found, candidates.first, scratch.keys)
        if is_two_way:
            _apply(measure, found, norms.as_neighbour[item], norms_as_item, norms.constants, True, work)
            for position in range(found):
                key = pack(work.scores[position], item)
                if key > candidate_lists.cuts[work.found[position]]:
                    push(candidate_lists, work.found[position], key)


@helper
def _dot_products(items: Items, row: int, candidates: Candidates, is_two_way: bool, scratch: Scratch) -> int:
    """Leave one item's dot products in the workspace, as `multiply` does."""
    own_column = items.first + row - candidates.first
    if not 0 <= own_column < candidates.width:
        own_column = candidates.width  # the workspace has this one column to spare
    scratch.own_column[0] = own_column
    width = own_column if is_two_way else candidates.width
    if is_two_way:
        place_in_batch = row % len(scratch.batch_cursors)
        if place_in_batch == 0:
            _sum_batch(items.indptr[row:], items.terms, candidates, scratch.batch_sums, scratch.batch_cursors)
        if scratch.batch_cursors[place_in_batch] != _NOT_IN_BATCH:
            return collect(scratch.batch_sums[place_in_batch], width, scratch.work)
    first = items.indptr[row]
    last = items.indptr[row + 1]
    return multiply(
        items.terms, first, last, candidates.columns, candidates.values, width, scratch.own_column, scratch.work
    )


@helper
def _sum_batch(indptr: Array, terms: Terms, candidates: Candidates, sums: Array, cursors: Array) -> None:
    """Sum the dot products of several popular items together, a cacheful of users at a time.

    Heavy users have many of these items, and this way a user's row comes from memory once for all of them.
    An item with too few users to gain by that is marked as not in the batch.
    """
    columns = candidates.columns
    values = candidates.values
    rows = min(len(indptr) - 1, len(cursors))
    has_items = False
    for row in range(rows):
        is_in_batch = is_dense(terms, indptr[row], indptr[row + 1], sums.shape[1])
        cursors[row] = indptr[row] if is_in_batch else _NOT_IN_BATCH
        has_items |= is_in_batch
    if not has_items:
        return
    for start in range(0, len(columns) + 1, _ENTRIES_IN_CACHE):
        for row in range(rows):
            term = cursors[row]
            row_sums = sums[row]
            while 0 <= term < indptr[row + 1] and terms.starts[term] < start + _ENTRIES_IN_CACHE:
                add_term(terms, term, columns, values, row_sums)
                term += 1
            cursors[row] = term


@helper
def _apply(
    measure: Any, found: int, norm: float, norms: Array, constants: Array, is_reversed: bool, work: Workspace
) -> None:
    """Turn the workspace's dot products into scores."""
    # Gathering the norms in a loop of its own lets cache misses overlap, and lets the measure's loop be vectorised.
    for position in range(found):
        work.spare[position] = norms[work.found[position]]
    measure(work.dots[:found], norm, work.spare, constants, is_reversed, work.scores)
