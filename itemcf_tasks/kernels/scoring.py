"""Each user's best items, with the reason for each."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from itemcf_tasks.kernels.best import item_of, score_of, sift, sort_descending
from itemcf_tasks.kernels.compile import Array, Out, helper, kernel
from itemcf_tasks.kernels.product import OutWorkspace, Terms, multiply
from itemcf_tasks.kernels.sparse import Csr

CLOSED, OPEN, CHOSEN = range(3)
NO_REASON = -1
_TOP, _FEW_ROWS = 12, 32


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
    is_filtered: bool  # by anything but what the user has seen
    listed_only: bool  # `pairs` are the only ones allowed
    excluded: Pairs
    pairs: Pairs  # each user's in trending order
    allowed: Array  # by item: OPEN or CLOSED
    trending: Array  # what fills a short list; empty for nothing


class Scratch(NamedTuple):
    state: Array  # a copy of `allowed`, as it holds for the current user
    places: Array
    terms: Terms
    units: Array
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
    _lay_out(history, neighbours, scratch.terms.starts, scratch.terms.stops, scratch.terms.factors)
    out.indptr[0] = 0
    for user in range(len(history.indptr) - 1):
        first = history.indptr[user] - history.indptr[0] + user
        seen = history.columns[history.indptr[user] : history.indptr[user + 1]]
        listed = rules.pairs.items[rules.pairs.indptr[user] : rules.pairs.indptr[user + 1]]
        excluded = rules.excluded.items[rules.excluded.indptr[user] : rules.excluded.indptr[user + 1]]
        _mark(listed, scratch.state, OPEN)
        _mark(excluded, scratch.state, CLOSED)
        banned = seen[:0] if rules.allow_seen else seen
        _mark(banned, scratch.state, CLOSED)

        found = _score(first, first + len(seen) + 1, banned, neighbours, rules.is_mean, work, scratch)
        for k in range(found if rules.is_filtered else 0):
            work.scores[k] = work.scores[k] if scratch.state[work.found[k]] == OPEN else -np.inf
        size, _ = sift(work.found, work.scores, found, 0, scratch.keys, 0, rules.floor, rules.best)
        sort_descending(scratch.keys, size)

        start = out.indptr[user]
        for k in range(size):
            item = item_of(scratch.keys[k])
            out.items[start + k], out.scores[start + k] = item, score_of(scratch.keys[k])
            out.because[start + k] = NO_REASON
            scratch.state[item], scratch.places[item], scratch.largest[k] = CHOSEN, k, -np.inf
        _find_reasons(seen, first, size, neighbours.matrix, scratch, out.because[start:])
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
def _lay_out(history: Csr, neighbours: Neighbours, starts: Out, stops: Out, factors: Out) -> None:
    """A term for each seen item, empty if the item does not count, and after each user's one for the prior."""
    indptr, at = neighbours.matrix.indptr, 0
    for user in range(len(history.indptr) - 1):
        for p in range(np.uint64(history.indptr[user]), np.uint64(history.indptr[user + 1])):
            row, weight = neighbours.row_of[history.columns[p]], history.values[p]
            starts[at], stops[at], factors[at] = indptr[row], indptr[row + (weight != 0)], weight
            at += 1
        starts[at], stops[at], factors[at] = indptr[-2], indptr[-1], 1.0
        at += 1


@helper
def _score(
    first: int, last: int, banned: Array, neighbours: Neighbours, is_mean: bool, work: OutWorkspace, scratch: OutScratch
) -> int:
    (_, columns, values), width = neighbours.matrix, len(scratch.state)
    if is_mean:  # the three products meet the same columns in the same order
        plain = Terms(scratch.terms.starts, scratch.terms.stops, scratch.units)
        found = multiply(plain, first, last, columns, neighbours.magnitudes, width, banned, work)
        for k in range(found):
            work.spare[k] = work.dots[k]
        multiply(plain, first, last, columns, neighbours.ones, width, banned, work)
        for k in range(found):
            work.spare[k] *= work.dots[k] >= 2
    found = multiply(scratch.terms, first, last, columns, values, width, banned, work)
    for k in range(found):
        work.scores[k] = work.dots[k]
    for k in range(found if is_mean else 0):
        work.scores[k] = work.dots[k] / work.spare[k] if work.spare[k] > 0 else -np.inf
    return found


@helper
def _find_reasons(seen: Array, first: int, size: int, matrix: Csr, scratch: OutScratch, because: Out) -> None:
    """Rows are sorted best first, so each is read only while it could still give some item a larger share."""
    (starts, stops, factors), (_, columns, values), largest = scratch.terms, matrix, scratch.largest
    least, top = -np.inf, _TOP if len(seen) < _FEW_ROWS else 0  # few rows share few items, but their tops hold most
    for begin, end in ((0, top), (top, 1 << 62)):
        for k in range(len(seen) if end else 0):
            start, factor = starts[first + k], factors[first + k]
            for p in range(np.uint64(start + begin), np.uint64(min(start + end, stops[first + k]))):
                share = factor * values[p]
                if share < least and factor > 0:
                    break
                if scratch.state[columns[p]] != CHOSEN:
                    continue
                place = scratch.places[columns[p]]
                before = largest[place]
                if share > before or (share == before and seen[k] < because[place]):
                    largest[place], because[place] = share, seen[k]
                    least = _smallest(largest, size) if before == least else least


@helper
def _smallest(values: Array, size: int) -> float:
    least = np.inf
    for k in range(size):
        least = min(least, values[k])
    return least
