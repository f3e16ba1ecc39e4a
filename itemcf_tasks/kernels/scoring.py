"""The first stage of ranking: the scores of one user's candidates, and which of the user's items is each one's reason.

A user's terms (see product.py) are the rows of the user's items, and then the prior's row.
"""

from typing import NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.compile import helper
from itemcf_tasks.kernels.product import Terms, Workspace, multiply
from itemcf_tasks.kernels.sparse import Csr

NO_REASON = -1
NOT_CHOSEN = -1
_SHORT_HISTORY = 32
_TOP_OF_ROW = 12
_END_OF_ROW = 1 << 62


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
    takes_mean: bool  # Mahout's rule, which divides by the sum of the magnitudes, and needs two of the user's items
    magnitudes: Array  # (n_entries,) the absolute values, or empty if no mean is taken
    ones: Array  # (n_entries,) or empty likewise
    own_factors: Array  # (n_items,) multiplies the histories' own scores
    priors: Array  # (n_items,) the last row again, by item


@helper
def lay_out_terms(histories: Histories, item_weights: ItemWeights, terms: Terms) -> None:
    """Write the terms of all the users. User u's start at `histories.indptr[u] - histories.indptr[0] + u`."""
    row_starts = item_weights.matrix.indptr
    term = 0
    for user in range(len(histories.indptr) - 1):
        for entry in range(np.uint64(histories.indptr[user]), np.uint64(histories.indptr[user + 1])):
            weight = histories.weights[entry]
            counts = weight != 0
            row = item_weights.row_of[histories.items[entry]] * counts
            terms.starts[term] = row_starts[row]
            terms.stops[term] = row_starts[row + counts]
            terms.factors[term] = weight
            term += 1
        terms.starts[term] = row_starts[-2]
        terms.stops[term] = row_starts[-1]
        terms.factors[term] = 1.0
        term += 1


@helper
def score_by_sum(terms: Terms, first: int, last: int, matrix: Csr, skip: Array, work: Workspace) -> int:
    """Leave the candidates in `work.found` and their scores in `work.scores`, and return how many there are."""
    found = multiply(terms, first, last, matrix.columns, matrix.values, len(work.sums) - 1, skip, work)
    for position in range(found):
        work.scores[position] = work.dots[position]
    return found


@helper
def score_by_mean(
    terms: Terms, unit_factors: Array, first: int, last: int, item_weights: ItemWeights, skip: Array, work: Workspace
) -> int:
    """As `score_by_sum`, under Mahout's rule. Its three products meet the same columns in the same order."""
    _, columns, values = item_weights.matrix
    width = len(work.sums) - 1
    unweighted = Terms(terms.starts, terms.stops, unit_factors)
    divisors = work.spare

    found = multiply(unweighted, first, last, columns, item_weights.magnitudes, width, skip, work)
    for position in range(found):
        divisors[position] = work.dots[position]

    multiply(unweighted, first, last, columns, item_weights.ones, width, skip, work)
    for position in range(found):
        divisors[position] *= work.dots[position] >= 2

    multiply(terms, first, last, columns, values, width, skip, work)
    for position in range(found):
        divisor = divisors[position]
        work.scores[position] = work.dots[position] / divisor if divisor > 0 else -np.inf
    return found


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


@helper
def find_reasons(
    terms: Terms, first: int, length: int, matrix: Csr, rank_of: Array, largest_shares: Array, reasons: Array
) -> None:
    """For each item of a user's list, find the user's item that gave the largest share of its score.

    first, length: the user's first term, and the number of the user's items.
    rank_of: (n_items,) an item's place in the list, or NOT_CHOSEN.
    largest_shares, reasons: (list_length,) the share to beat, and the place in the history of the item that gave it.
    """
    # Rows are sorted best first, so each is read only while it could still give some item a larger share.
    # In a short history most reasons are near the tops of the rows, so reading those first ends the rest sooner.
    top = 0
    if length < _SHORT_HISTORY:
        top = _TOP_OF_ROW
        _read_shares(terms, first, length, 0, top, matrix, rank_of, largest_shares, reasons)
    _read_shares(terms, first, length, top, _END_OF_ROW, matrix, rank_of, largest_shares, reasons)


@helper
def _read_shares(
    terms: Terms,
    first: int,
    length: int,
    begin: int,
    end: int,
    matrix: Csr,
    rank_of: Array,
    largest_shares: Array,
    reasons: Array,
) -> None:
    """Read the entries from `begin` to `end` of each of the user's rows. A tie goes to the more popular item."""
    _, columns, values = matrix
    least = _smallest(largest_shares)
    for place in range(length):
        start = terms.starts[first + place]
        stop = min(start + end, terms.stops[first + place])
        factor = terms.factors[first + place]
        for entry in range(np.uint64(start + begin), np.uint64(stop)):
            share = factor * values[entry]
            if share < least and factor > 0:
                break
            rank = rank_of[columns[entry]]
            if rank == NOT_CHOSEN:
                continue
            to_beat = largest_shares[rank]
            if share > to_beat or (share == to_beat and place < reasons[rank]):
                largest_shares[rank] = share
                reasons[rank] = place
                if to_beat == least:
                    least = _smallest(largest_shares)


@helper
def _smallest(values: Array) -> float:
    least = np.inf
    for value in values:
        least = min(least, value)
    return least
