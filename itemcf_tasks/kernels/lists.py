"""Each user's list, in three stages: score the candidates, apply the business rules, and fill what is left.

The stages share one loop over the users, because a user has thousands of candidates and only the best few are kept.
"""

from typing import NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.compile import inlined, kernel
from itemcf_tasks.kernels.keys import item_of, score_of
from itemcf_tasks.kernels.product import Workspace
from itemcf_tasks.kernels.rules import Groups, Rules, boost, count_in_groups, drop_closed, has_room, mark, restore
from itemcf_tasks.kernels.scoring import (
    HINTS,
    NO_REASON,
    NOT_CHOSEN,
    Chosen,
    Histories,
    ItemWeights,
    UserTerms,
    add_own_scores,
    find_reasons,
    lay_out_terms,
    score_by_mean,
    score_by_sum,
)
from itemcf_tasks.kernels.top_k import keep_best, sort_descending


class Wanted(NamedTuple):
    length: int  # of a full list
    batch: int  # how many of the best candidates to consider at a time; more than `length` if groups may refuse some
    floor: np.uint64  # the key that a candidate must beat
    fill: Array  # the items that fill a short list, in order; without any, short lists stay short
    has_reasons: bool


class Scratch(NamedTuple):
    work: Workspace
    is_open: Array  # (n_items,) a copy of `Rules.is_allowed`, which is changed for each user and then restored
    rank_of: Array  # (n_items,) all NOT_CHOSEN between users
    hints: Array  # (HINTS,) all False between users
    group_sizes: Array  # (n_groups,) all 0 between users
    terms: UserTerms
    unit_factors: Array  # a one for each term, if a mean is taken
    banned: Array  # room for the longest history
    keys: Array
    largest_shares: Array  # (length,)


class Lists(NamedTuple):
    """The users' lists, best first. The entries have room for a full list for every user."""

    indptr: Array  # (n_users + 1,)
    items: Array
    scores: Array
    reasons: Array  # the entry of the histories that gave most of the score, or NO_REASON if the prior or fill did


@kernel(writes=["scratch", "lists"])
def make_lists(
    histories: Histories, item_weights: ItemWeights, rules: Rules, wanted: Wanted, scratch: Scratch, lists: Lists
) -> None:
    work = scratch.work
    is_open = scratch.is_open
    terms = scratch.terms.banded
    lay_out_terms(histories, item_weights, scratch.terms)
    lists.indptr[0] = 0
    for user in range(len(histories.indptr) - 1):
        first_entry = histories.indptr[user]
        last_entry = histories.indptr[user + 1]
        first_term = scratch.terms.indptr[user]
        last_term = scratch.terms.indptr[user + 1]
        banned_count = 0 if rules.allow_seen else _gather_seen(histories, first_entry, last_entry, scratch.banned)
        banned = scratch.banned[:banned_count]
        listed = rules.listed.items[rules.listed.indptr[user] : rules.listed.indptr[user + 1]]
        excluded = rules.excluded.items[rules.excluded.indptr[user] : rules.excluded.indptr[user + 1]]
        mark(listed, is_open, True)
        mark(excluded, is_open, False)
        mark(banned, is_open, False)

        # Score the candidates.
        if item_weights.takes_mean:
            found = score_by_mean(terms, scratch.unit_factors, first_term, last_term, item_weights, banned, work)
        else:
            found = score_by_sum(terms, first_term, last_term, item_weights.banded, banned, work)
        if len(histories.own_scores):
            items = histories.items[first_entry:last_entry]
            own_scores = histories.own_scores[first_entry:last_entry]
            found = add_own_scores(items, own_scores, item_weights.own_factors, is_open, scratch.rank_of, found, work)

        # Apply the business rules, and choose the best.
        if rules.has_filters:
            drop_closed(found, is_open, work)
        if len(rules.boosts):
            boost(found, rules.boosts, work)
        start = lists.indptr[user]
        stop = _choose(found, wanted, rules.groups, scratch, lists, start)
        if wanted.has_reasons:
            _explain(histories, user, item_weights, rules.boosts, scratch, lists, start, stop)

        # Fill what is left.
        fill = listed if rules.has_listed and len(wanted.fill) else wanted.fill
        stop = _fill(fill, rules.groups, scratch, lists, stop, start + wanted.length)
        lists.indptr[user + 1] = stop

        restore(banned, is_open, rules.is_allowed)
        restore(listed, is_open, rules.is_allowed)
        restore(excluded, is_open, rules.is_allowed)
        for item in lists.items[start:stop]:
            is_open[item] = rules.is_allowed[item]
            count_in_groups(item, rules.groups, scratch.group_sizes, -1)


@inlined
def _gather_seen(histories: Histories, first_entry: int, last_entry: int, seen: Array) -> int:
    all_are_seen = len(histories.is_seen) == 0
    count = 0
    for entry in range(np.uint64(first_entry), np.uint64(last_entry)):
        seen[count] = histories.items[entry]
        count += all_are_seen or histories.is_seen[entry]
    return count


@inlined
def _choose(found: int, wanted: Wanted, groups: Groups, scratch: Scratch, lists: Lists, start: int) -> int:
    """Write the best candidates that the groups have room for into the lists from `start` on. Returns the end."""
    work = scratch.work
    keys = scratch.keys
    stop = start
    while True:
        size, _ = keep_best(work.found, work.scores, found, 0, keys, 0, wanted.floor, wanted.batch)
        sort_descending(keys, size)
        for key in keys[:size]:
            if has_room(item_of(key), groups, scratch.group_sizes):
                _append(item_of(key), score_of(key), groups, scratch, lists, stop)
                stop += 1
                if stop == start + wanted.length:
                    return stop
        if size < wanted.batch:
            return stop
        # Full groups have refused much of the batch, so go on with the candidates that can still be taken.
        for position in range(found):
            item = work.found[position]
            if not (scratch.is_open[item] and has_room(item, groups, scratch.group_sizes)):
                work.scores[position] = -np.inf


@inlined
def _fill(fill: Array, groups: Groups, scratch: Scratch, lists: Lists, stop: int, full: int) -> int:
    """Add open items to the list that ends at `stop` until it ends at `full`, and return where it ends."""
    for item in fill:
        if stop == full:
            break
        if scratch.is_open[item] and has_room(item, groups, scratch.group_sizes):
            _append(item, np.float32(0), groups, scratch, lists, stop)
            stop += 1
    return stop


@inlined
def _append(item: np.uint32, score: np.float32, groups: Groups, scratch: Scratch, lists: Lists, position: int) -> None:
    lists.items[position] = item
    lists.scores[position] = score
    lists.reasons[position] = NO_REASON
    scratch.is_open[item] = False
    count_in_groups(item, groups, scratch.group_sizes, 1)


@inlined
def _explain(
    histories: Histories,
    user: int,
    item_weights: ItemWeights,
    boosts: Array,
    scratch: Scratch,
    lists: Lists,
    start: int,
    stop: int,
) -> None:
    """Write the reasons of the list's entries from `start` to `stop`."""
    items = lists.items[start:stop]
    reasons = lists.reasons[start:stop]
    largest_shares = scratch.largest_shares[: len(items)]
    rank_of = scratch.rank_of
    for rank in range(len(items)):
        item = items[rank]
        unboosted = lists.scores[start + rank] / (boosts[item] if len(boosts) else 1)
        is_mostly_prior = item_weights.priors[item] > max(unboosted / 2, 0)
        # No share can beat an infinite one, so an item that is mostly prior gets no reason.
        largest_shares[rank] = np.inf if is_mostly_prior else -np.inf
        rank_of[item] = rank
        scratch.hints[item % np.uint32(HINTS)] = True

    if len(histories.own_scores):
        for entry in range(histories.indptr[user], histories.indptr[user + 1]):
            item = histories.items[entry]
            own_score = histories.own_scores[entry] * item_weights.own_factors[item]
            if rank_of[item] != NOT_CHOSEN and own_score > max(largest_shares[rank_of[item]], 0):
                largest_shares[rank_of[item]] = own_score
                reasons[rank_of[item]] = entry
    chosen = Chosen(rank_of, scratch.hints, largest_shares, reasons)
    find_reasons(scratch.terms, user, item_weights.matrix, chosen)

    for rank in range(len(items)):
        rank_of[items[rank]] = NOT_CHOSEN
        scratch.hints[items[rank] % np.uint32(HINTS)] = False
