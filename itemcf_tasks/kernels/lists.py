"""Each user's list, in three stages: score the candidates, apply the business rules, and fill what is left.

The stages share one loop over the users, because a user has thousands of candidates and only the best few are kept.
"""

from typing import NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.compile import helper, kernel
from itemcf_tasks.kernels.keys import item_of, score_of
from itemcf_tasks.kernels.product import Terms, Workspace
from itemcf_tasks.kernels.scoring import (
    NO_REASON,
    NOT_CHOSEN,
    Histories,
    ItemWeights,
    find_reasons,
    lay_out_terms,
    score_by_mean,
    score_by_sum,
)
from itemcf_tasks.kernels.top_k import keep_best, sort_descending


class ItemsByUser(NamedTuple):
    indptr: Array  # (n_users + 1,)
    items: Array


class Rules(NamedTuple):
    """Which items a user may be given."""

    allow_seen: bool
    has_filters: bool  # whether anything but the user's own items is ruled out
    is_allowed: Array  # (n_items,) for every user
    excluded: ItemsByUser
    has_listed: bool  # whether only the `listed` pairs are allowed
    listed: ItemsByUser  # each user's in the order in which they fill a short list


class Scratch(NamedTuple):
    work: Workspace
    is_open: Array  # (n_items,) a copy of `is_allowed`, which is changed for each user and then restored
    rank_of: Array  # (n_items,) all NOT_CHOSEN between users
    terms: Terms  # room for every entry of the histories, and one more for each user
    unit_factors: Array  # as many ones, if a mean is taken
    keys: Array
    largest_shares: Array  # (count,)


class Lists(NamedTuple):
    """The users' lists, best first. The entries have room for a full list for every user."""

    indptr: Array  # (n_users + 1,)
    items: Array
    scores: Array
    reasons: Array  # the entry of the histories that gave most of the score, or NO_REASON


@kernel(writes=["scratch", "lists"])
def make_lists(
    histories: Histories,
    item_weights: ItemWeights,
    floor: np.uint64,
    rules: Rules,
    fill: Array,
    count: int,
    scratch: Scratch,
    lists: Lists,
) -> None:
    """Write a list of up to `count` items for each user.

    floor: the key that a candidate must beat.
    fill: the items that fill a short list, in order. Without any, short lists stay short.
    """
    work = scratch.work
    terms = scratch.terms
    lay_out_terms(histories, item_weights, terms)
    lists.indptr[0] = 0
    for user in range(len(histories.indptr) - 1):
        first_entry = histories.indptr[user]
        own_items = histories.items[first_entry : histories.indptr[user + 1]]
        banned = own_items[:0] if rules.allow_seen else own_items
        first = first_entry - histories.indptr[0] + user
        last = first + len(own_items) + 1

        if item_weights.takes_mean:
            found = score_by_mean(terms, scratch.unit_factors, first, last, item_weights, banned, work)
        else:
            found = score_by_sum(terms, first, last, item_weights.matrix, banned, work)

        listed = rules.listed.items[rules.listed.indptr[user] : rules.listed.indptr[user + 1]]
        excluded = rules.excluded.items[rules.excluded.indptr[user] : rules.excluded.indptr[user + 1]]
        _mark(listed, scratch.is_open, True)
        _mark(excluded, scratch.is_open, False)
        _mark(banned, scratch.is_open, False)
        if rules.has_filters:
            _drop_closed(found, scratch.is_open, work)
        start = lists.indptr[user]
        stop = _choose(found, floor, count, scratch, lists, start)
        _explain(first, len(own_items), first_entry, item_weights, scratch, lists, start, stop)

        fillers = listed if rules.has_listed and len(fill) else fill
        stop = _fill(fillers, scratch.is_open, lists, stop, start + count)
        lists.indptr[user + 1] = stop

        for changed in (banned, listed, excluded):
            _restore(changed, scratch.is_open, rules.is_allowed)
        _restore(lists.items[start:stop], scratch.is_open, rules.is_allowed)


@helper
def _mark(items: Array, is_open: Array, value: bool) -> None:
    for item in items:
        is_open[item] = value


@helper
def _restore(items: Array, is_open: Array, is_allowed: Array) -> None:
    for item in items:
        is_open[item] = is_allowed[item]


@helper
def _drop_closed(found: int, is_open: Array, work: Workspace) -> None:
    for position in range(found):
        work.scores[position] = work.scores[position] if is_open[work.found[position]] else -np.inf


@helper
def _choose(found: int, floor: np.uint64, count: int, scratch: Scratch, lists: Lists, start: int) -> int:
    """Write the best candidates into the lists from `start` on, and return where they end."""
    size, _ = keep_best(scratch.work.found, scratch.work.scores, found, 0, scratch.keys, 0, floor, count)
    sort_descending(scratch.keys, size)
    for rank in range(size):
        item = item_of(scratch.keys[rank])
        lists.items[start + rank] = item
        lists.scores[start + rank] = score_of(scratch.keys[rank])
        scratch.is_open[item] = False
    return start + size


@helper
def _explain(
    first: int,
    length: int,
    first_entry: int,
    item_weights: ItemWeights,
    scratch: Scratch,
    lists: Lists,
    start: int,
    stop: int,
) -> None:
    """Write the reasons of the list's entries from `start` to `stop`."""
    items = lists.items[start:stop]
    reasons = lists.reasons[start:stop]
    largest_shares = scratch.largest_shares[: len(items)]
    for rank in range(len(items)):
        scratch.rank_of[items[rank]] = rank
        largest_shares[rank] = -np.inf
        reasons[rank] = NO_REASON
    find_reasons(scratch.terms, first, length, item_weights.matrix, scratch.rank_of, largest_shares, reasons)
    for rank in range(len(items)):
        scratch.rank_of[items[rank]] = NOT_CHOSEN
        if reasons[rank] != NO_REASON:
            reasons[rank] += first_entry


@helper
def _fill(fillers: Array, is_open: Array, lists: Lists, stop: int, full: int) -> int:
    """Add open items to the list that ends at `stop` until it ends at `full`, and return where it ends."""
    for item in fillers:
        if stop == full:
            break
        if is_open[item]:
            lists.items[stop] = item
            lists.scores[stop] = 0
            lists.reasons[stop] = NO_REASON
            stop += 1
    return stop
