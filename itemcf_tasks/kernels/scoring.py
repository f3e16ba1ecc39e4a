"""The first stage of ranking: the scores of one user's candidates, and which of the user's items is each one's reason.

A user's terms (see product.py) are the rows of the user's items, and then the prior's row.
"""

from typing import NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.bands import Banded
from itemcf_tasks.kernels.compile import helper, inlined
from itemcf_tasks.kernels.product import Terms, Workspace, multiply
from itemcf_tasks.kernels.sparse import Csr

NO_REASON = -1
NOT_CHOSEN = -1
_SHORT_HISTORY = 32
_TOP_OF_ROW = 12
_END_OF_ROW = 1 << 62
HINTS = 1 << 12


class Histories(NamedTuple):
    """Users' items, each user's in ascending order."""

    indptr: Array  # (n_users + 1,)
    items: Array  # (n_entries,)
    weights: Array  # (n_entries,) how much the item counts in the scores, which may be 0
    is_seen: Array  # (n_entries,) False for an item that the user has only looked at; empty if all are seen
    own_scores: Array  # (n_entries,) what the user's having the item adds to its own score; empty if nothing


class ItemWeights(NamedTuple):
    """The rows of the items at hand, each sorted best first. The last row is the prior, which every user has."""

    row_of: Array  # (n_items,) an item's row; valid only for items that have a weight in some history
    matrix: Csr
    banded: Banded  # the same rows as they are added up; they have no bands if a mean is taken
    takes_mean: bool  # Mahout's rule, which divides by the sum of the magnitudes, and needs two of the user's items
    magnitudes: Array  # (n_entries,) the absolute values, or empty if no mean is taken
    ones: Array  # (n_entries,) or empty likewise
    own_factors: Array  # (n_items,) multiplies the histories' own scores
    priors: Array  # (n_items,) the last row again, by item


class UserTerms(NamedTuple):
    """The terms of some users. There is room for every entry of the histories, and for one more for each user."""

    indptr: Array  # (n_users + 1,)
    entries: Array  # for each term, the entry of the histories that it stands for
    banded: Terms  # in the matrix that is added up
    whole: Terms  # in the matrix whose rows are sorted. It shares the rows and the factors, and without bands all.


@helper
def lay_out_terms(histories: Histories, item_weights: ItemWeights, terms: UserTerms) -> None:
    rows = terms.whole.rows
    factors = terms.whole.factors
    term = np.uint64(0)
    for user in range(len(histories.indptr) - 1):
        terms.indptr[user] = term
        for entry in range(np.uint64(histories.indptr[user]), np.uint64(histories.indptr[user + 1])):
            terms.entries[term] = entry
            rows[term] = item_weights.row_of[histories.items[entry]]
            factors[term] = histories.weights[entry]
            term += np.uint64(histories.weights[entry] != 0)
        rows[term] = len(item_weights.matrix.indptr) - 2
        factors[term] = 1.0
        term += np.uint64(1)
    terms.indptr[len(histories.indptr) - 1] = term
    _find_rows(terms.whole, term, item_weights.matrix.indptr)
    if len(item_weights.banded.band_indptr):
        _find_rows(terms.banded, term, item_weights.banded.rest.indptr)


@helper
def _find_rows(terms: Terms, count: np.uint64, indptr: Array) -> None:
    for term in range(count):
        terms.starts[term] = indptr[terms.rows[term]]
        terms.stops[term] = indptr[terms.rows[term] + 1]


@inlined
def score_by_sum(terms: Terms, first: int, last: int, matrix: Banded, skip: Array, work: Workspace) -> int:
    """Leave the candidates in `work.found` and their scores in `work.scores`, and return how many there are."""
    found = _multiply(terms, first, last, matrix, skip, work)
    for position in range(found):
        work.scores[position] = work.dots[position]
    return found


@helper
def score_by_mean(
    terms: Terms, unit_factors: Array, first: int, last: int, item_weights: ItemWeights, skip: Array, work: Workspace
) -> int:
    """As `score_by_sum`, under Mahout's rule. Its three products meet the same columns in the same order."""
    matrix = item_weights.banded
    unweighted = Terms(terms.rows, terms.starts, terms.stops, unit_factors)
    divisors = work.spare

    found = _multiply(unweighted, first, last, _with_values(matrix, item_weights.magnitudes), skip, work)
    for position in range(found):
        divisors[position] = work.dots[position]

    _multiply(unweighted, first, last, _with_values(matrix, item_weights.ones), skip, work)
    for position in range(found):
        divisors[position] *= work.dots[position] >= 2

    _multiply(terms, first, last, matrix, skip, work)
    for position in range(found):
        divisor = divisors[position]
        work.scores[position] = work.dots[position] / divisor if divisor > 0 else -np.inf
    return found


@helper
def _multiply(terms: Terms, first: int, last: int, matrix: Banded, skip: Array, work: Workspace) -> int:
    return multiply(terms, first, last, matrix, len(work.sums) - 2, skip, work)


@inlined
def _with_values(matrix: Banded, values: Array) -> Banded:
    return Banded(Csr(matrix.rest.indptr, matrix.rest.columns, values), matrix.band_indptr, matrix.cells, matrix.unit)


@helper
def add_own_scores(
    items: Array, own_scores: Array, own_factors: Array, is_open: Array, place_of: Array, found: int, work: Workspace
) -> int:
    """Add to the candidates what the user's own open items score, and return how many candidates there then are.

    items, own_scores: one user's entries of the histories.
    place_of: (n_items,) all NOT_CHOSEN before and after.
    """
    for place in range(len(items)):
        if own_scores[place] > 0 and is_open[items[place]]:
            place_of[items[place]] = place
    for position in range(found):
        item = work.found[position]
        if place_of[item] != NOT_CHOSEN:
            work.scores[position] += own_scores[place_of[item]] * own_factors[item]
            place_of[item] = NOT_CHOSEN
    for item in items:
        if place_of[item] != NOT_CHOSEN:
            work.found[found] = item
            work.scores[found] = own_scores[place_of[item]] * own_factors[item]
            place_of[item] = NOT_CHOSEN
            found += 1
    return found


class Chosen(NamedTuple):
    """One user's list, while its reasons are found."""

    rank_of: Array  # (n_items,) an item's place in the list, or NOT_CHOSEN
    hints: Array  # (HINTS,) True at the list's items modulo HINTS; unlike `rank_of`, this always fits the cache
    largest_shares: Array  # (list_length,) the share to beat
    reasons: Array  # (list_length,) the entry of the histories that gave that share


@inlined
def find_reasons(terms: UserTerms, user: int, matrix: Csr, chosen: Chosen) -> None:
    """For each item of a user's list, find the user's item that gave the largest share of its score."""
    first = terms.indptr[user]
    last = terms.indptr[user + 1] - 1  # The prior is no reason.
    # Rows are sorted best first, so each is read only while it could still give some item a larger share.
    # In a short history most reasons are near the tops of the rows, so reading those first ends the rest sooner.
    top = 0
    if last - first < _SHORT_HISTORY:
        top = _TOP_OF_ROW
        _read_shares(terms, first, last, 0, top, matrix, chosen)
    _read_shares(terms, first, last, top, _END_OF_ROW, matrix, chosen)


@inlined
def _read_shares(terms: UserTerms, first: int, last: int, begin: int, end: int, matrix: Csr, chosen: Chosen) -> None:
    """Read the entries from `begin` to `end` of each of the terms' rows. A tie goes to the more popular item."""
    _, columns, values = matrix
    rank_of, hints, largest_shares, reasons = chosen
    least = _smallest(largest_shares)
    for term in range(np.uint64(first), np.uint64(last)):
        start = terms.whole.starts[term]
        factor = terms.whole.factors[term]
        for entry in range(np.uint64(start + begin), np.uint64(min(start + end, terms.whole.stops[term]))):
            share = factor * values[entry]
            if share < least and factor > 0:
                break
            if not hints[columns[entry] % np.uint32(HINTS)]:
                continue
            rank = rank_of[columns[entry]]
            if rank == NOT_CHOSEN:
                continue
            to_beat = largest_shares[rank]
            if share > to_beat or (share == to_beat and terms.entries[term] < reasons[rank]):
                largest_shares[rank] = share
                reasons[rank] = terms.entries[term]
                if to_beat == least:
                    least = _smallest(largest_shares)


@inlined
def _smallest(values: Array) -> float:
    least = np.inf
    for value in values:
        least = min(least, value)
    return least
