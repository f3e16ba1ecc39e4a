"""The passes over the users that fitting the weights needs. X has a 1 for each item that a user likes.

W is diagonal, and holds the users' weights. Each kernel adds one block of users' part to a total.
"""

from typing import NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.compile import inlined, kernel, prefetch
from itemcf_tasks.kernels.sparse import Csr

_ITEMS_AHEAD = 4
_FLOATS_IN_CACHE_LINE = 16
_ENTRIES_PREFETCHED = 64


class Likes(NamedTuple):
    """Some rows of X, and of W."""

    indptr: Array  # (n_users + 1,)
    items: Array  # (n_entries,)
    values: Array  # (n_entries,) positive where the user likes the item
    user_weights: Array  # (n_users,)


class Pairs(NamedTuple):
    """Kept pairs of items: a sparse matrix with a row for each item from `first_item` on. Other items have none."""

    first_item: int
    indptr: Array  # (n_rows + 2,), as it ends with an empty row that stands for all other items
    columns: Array  # (n_pairs,)


@kernel(writes=["counts"])
def add_weighted_counts(likes: Likes, counts: Array) -> None:
    """Add the diagonal of X'WX, (n_items,): for each item, the weights of the users who like it."""
    for user in range(len(likes.user_weights)):
        for entry in range(np.uint64(likes.indptr[user]), np.uint64(likes.indptr[user + 1])):
            counts[likes.items[entry]] += likes.user_weights[user] * (likes.values[entry] > 0)


@kernel(writes=["marks", "gram"])
def add_gram(likes: Likes, pairs: Pairs, column_of: Array, marks: Array, gram: Array) -> None:
    """Add X'WX at the pairs, (n_pairs,): for each pair, the weights of the users who like both its items.

    column_of: (n_items,) an item's column in `pairs`. Items that have none share one spare column.
    marks: (n_columns + 1,) all False before and after.
    """
    columns = pairs.columns
    for user in range(len(likes.user_weights)):
        first = np.uint64(likes.indptr[user])
        last = np.uint64(likes.indptr[user + 1])
        for entry in range(first, last):
            marks[column_of[likes.items[entry]]] = likes.values[entry] > 0
        weight = likes.user_weights[user]
        for entry in range(first, last):
            _prefetch_row(likes, entry, pairs, columns, gram)
            start, stop = _row_of(likes, entry, pairs)
            for pair in range(start, stop):
                gram[pair] += weight * marks[columns[pair]]
        for entry in range(first, last):
            marks[column_of[likes.items[entry]]] = False


@kernel(writes=["scores", "product"])
def add_gram_product(likes: Likes, pairs: Pairs, values: Array, scores: Array, product: Array) -> None:
    """Add X'WXP at the pairs, (n_pairs,), where P has these values at the pairs. X'WX itself is never formed.

    scores: (n_columns,) all 0 before and after. In between it holds one user's row of XP.
    """
    columns = pairs.columns
    for user in range(len(likes.user_weights)):
        first = np.uint64(likes.indptr[user])
        last = np.uint64(likes.indptr[user + 1])
        pairs_met = _add_rows(likes, first, last, pairs, values, scores)
        weight = likes.user_weights[user]
        for entry in range(first, last):
            _prefetch_row(likes, entry, pairs, product, product[8:])
            start, stop = _row_of(likes, entry, pairs)
            for pair in range(start, stop):
                product[pair] += weight * scores[columns[pair]]

        # Clearing the whole array is vectorised, and so costs less than visiting a sixteenth of it.
        if pairs_met * _FLOATS_IN_CACHE_LINE > len(scores):
            for column in range(len(scores)):
                scores[column] = 0
        else:
            for entry in range(first, last):
                start, stop = _row_of(likes, entry, pairs)
                for pair in range(start, stop):
                    scores[columns[pair]] = 0


@inlined
def _add_rows(likes: Likes, first: np.uint64, last: np.uint64, pairs: Pairs, values: Array, scores: Array) -> int:
    """Add up the rows of one user's liked items, and return how many pairs they have."""
    columns = pairs.columns
    pairs_met = 0
    for entry in range(first, last):
        _prefetch_row(likes, entry, pairs, columns, values)
        start, stop = _row_of(likes, entry, pairs)
        pairs_met += int(np.int64(stop - start))
        for pair in range(start, stop):
            scores[columns[pair]] += values[pair]
    return pairs_met


@inlined
def _row_of(likes: Likes, entry: int, pairs: Pairs) -> tuple[np.uint64, np.uint64]:
    """Where the row of an entry's item starts and stops. It is empty if the item is not liked."""
    # For an item before the first, the difference wraps round to a huge number, and so finds the empty row too.
    row = min(np.uint64(likes.items[entry]) - np.uint64(pairs.first_item), np.uint64(len(pairs.indptr) - 2))
    return np.uint64(pairs.indptr[row]), np.uint64(pairs.indptr[row + np.uint64(likes.values[entry] > 0)])


@inlined
def _prefetch_row(likes: Likes, entry: int, pairs: Pairs, first_array: Array, second_array: Array) -> None:
    """Ask for the row of an item that is soon to be read, because rows lie anywhere in memory."""
    start, stop = _row_of(likes, min(int(np.int64(entry)) + _ITEMS_AHEAD, len(likes.items) - 1), pairs)
    first_pair = int(np.int64(start))
    for pair in range(first_pair, min(int(np.int64(stop)), first_pair + _ENTRIES_PREFETCHED), _FLOATS_IN_CACHE_LINE):
        prefetch(first_array, pair)
        prefetch(second_array, pair)


@kernel(writes=["weights", "largest"])
def scale_weights(
    fitted: Csr,
    unfitted: Array,
    fitted_share: float,
    row_factors: Array,
    column_factors: Array,
    weights: Array,
    largest: Array,
) -> None:
    """Mix the fitted and the unfitted weights, and multiply each by the factors of its row and its column.

    unfitted, weights: (n_pairs,), in the order of the entries of `fitted`.
    largest: (n_rows,) receives each row's largest weight, or 0.
    """
    for row in range(len(largest)):
        best = np.float32(0)
        for pair in range(np.uint64(fitted.indptr[row]), np.uint64(fitted.indptr[row + 1])):
            mixed = fitted_share * fitted.values[pair] + (1 - fitted_share) * unfitted[pair]
            weight = np.float32(mixed * row_factors[row] * column_factors[fitted.columns[pair]])
            weights[pair] = weight
            best = weight if weight > best else best
        largest[row] = best
