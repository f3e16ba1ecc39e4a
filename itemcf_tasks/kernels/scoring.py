"""Each user's best items, with the reason for each."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from itemcf_tasks.kernels.best import item_of, score_of, sift, sort_descending
from itemcf_tasks.kernels.compile import Array, Out, helper, kernel
from itemcf_tasks.kernels.product import OutWorkspace, multiply
from itemcf_tasks.kernels.sparse import Csr

CLOSED, OPEN, CHOSEN = range(3)
NO_REASON = -1


class Neighbours(NamedTuple):
    """The similarity rows at hand, and after them one that every user has: the prior, which may be empty."""

    row_of: Array  # by item
    matrix: Csr
    magnitudes: Array  # these two stand in for the matrix's values under the mean rule, and are else empty
    ones: Array


class Pairs(NamedTuple):
    """Items by user."""

    indptr: Array
    items: Array


class Rules(NamedTuple):
    best: int
    floor: np.uint64
    is_mean: bool
    allow_seen: bool
    listed_only: bool  # `pairs` are the only ones allowed
    excluded: Pairs
    pairs: Pairs  # each user's in trending order
    allowed: Array  # by item: OPEN or CLOSED
    trending: Array  # what fills a short list; empty for nothing


class Scratch(NamedTuple):
    state: Array  # a copy of `allowed`, as it holds for the current user
    places: Array
    rows: Array
    factors: Array
    units: Array
    totals: Array
    largest: Array
    keys: Array


class Recommended(NamedTuple):
    indptr: Array
    items: Array
    scores: Array
    because: Array


OutScratch: TypeAlias = Scratch
OutRecommended: TypeAlias = Recommended


@kernel
def recommend(
    history: Csr, neighbours: Neighbours, rules: Rules, work: OutWorkspace, scratch: OutScratch, out: OutRecommended
) -> None:
    """`history` holds every seen item, with weight 0 where it does not count for scoring."""
    out.indptr[0] = 0
    for user in range(len(history.indptr) - 1):
        seen = history.columns[history.indptr[user] : history.indptr[user + 1]]
        weights = history.values[history.indptr[user] : history.indptr[user + 1]]
        listed = rules.pairs.items[rules.pairs.indptr[user] : rules.pairs.indptr[user + 1]]
        excluded = rules.excluded.items[rules.excluded.indptr[user] : rules.excluded.indptr[user + 1]]
        _mark(listed, scratch.state, OPEN)
        _mark(excluded, scratch.state, CLOSED)
        _mark(seen[:0] if rules.allow_seen else seen, scratch.state, CLOSED)

        count = 0
        for k in range(len(seen)):
            scratch.rows[count], scratch.factors[count] = neighbours.row_of[seen[k]], weights[k]
            count += int(weights[k] != 0)
        scratch.rows[count], scratch.factors[count] = len(neighbours.matrix.indptr) - 2, 1.0
        found = _score(count + 1, neighbours, rules.is_mean, work, scratch)
        size, _ = sift(work.found, work.scores, found, 0, scratch.keys, 0, rules.floor, rules.best)
        sort_descending(scratch.keys, size)

        start = out.indptr[user]
        for k in range(size):
            item = item_of(scratch.keys[k])
            out.items[start + k], out.scores[start + k] = item, score_of(scratch.keys[k])
            out.because[start + k] = NO_REASON
            scratch.state[item], scratch.places[item], scratch.largest[k] = CHOSEN, k, -np.inf
        _find_reasons(seen, weights, neighbours, scratch, out.because[start:])
        for item in listed if rules.listed_only and len(rules.trending) else rules.trending:
            if size == rules.best:
                break
            if scratch.state[item] == OPEN:
                out.items[start + size], out.scores[start + size], out.because[start + size] = item, 0, NO_REASON
                size += 1
        out.indptr[user + 1] = start + size

        for touched in (seen, listed, excluded):
            for item in touched:
                scratch.state[item] = rules.allowed[item]
        for item in out.items[start : start + size]:
            scratch.state[item] = rules.allowed[item]


@helper
def _mark(items: Array, state: Out, mark: int) -> None:
    for item in items:
        state[item] = mark


@helper
def _score(count: int, neighbours: Neighbours, is_mean: bool, work: OutWorkspace, scratch: OutScratch) -> int:
    indptr, columns, values = neighbours.matrix
    rows, stops, width = scratch.rows[:count], indptr[1:], len(scratch.state)
    if is_mean:  # the three products meet the same columns in the same order
        found = multiply(rows, scratch.units, indptr, stops, columns, neighbours.magnitudes, width, width, work)
        for k in range(found):
            scratch.totals[k] = work.dots[k]
        multiply(rows, scratch.units, indptr, stops, columns, neighbours.ones, width, width, work)
        for k in range(found):
            scratch.totals[k] *= work.dots[k] >= 2
    found = multiply(rows, scratch.factors, indptr, stops, columns, values, width, width, work)
    for k in range(found):
        work.scores[k] = work.dots[k] if scratch.state[work.found[k]] == OPEN else -np.inf
    if is_mean:
        for k in range(found):
            is_candidate = scratch.totals[k] > 0 and work.scores[k] > -np.inf
            work.scores[k] = work.dots[k] / scratch.totals[k] if is_candidate else -np.inf
    return found


@helper
def _find_reasons(seen: Array, weights: Array, neighbours: Neighbours, scratch: OutScratch, because: Out) -> None:
    indptr, columns, values = neighbours.matrix
    for k in range(len(seen)):
        if weights[k] == 0:
            continue
        row = neighbours.row_of[seen[k]]
        for p in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            if scratch.state[columns[p]] == CHOSEN:
                place, share = scratch.places[columns[p]], np.float64(weights[k]) * values[p]
                if share > scratch.largest[place]:
                    scratch.largest[place], because[place] = share, seen[k]
