"""The passes over the users that fitting the weights needs. X has a 1 for each item that a user likes.

W is diagonal, and holds the users' weights. The kept pairs are a sparse matrix with a row for every item, and each
kernel adds one block of users' part to an array that has an element for each of those pairs.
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
    user_weights: Array  # (n_users,)


@kernel(writes=["marks", "gram"])
def add_gram(likes: Likes, pairs: Csr, column_of: Array, marks: Array, gram: Array) -> None:
    """Add X'WX at the kept pairs: for each pair, the weights of the users who like both its items.

    column_of: (n_items,) an item's column in `pairs`. Items that have none share one spare column.
    marks: (n_columns + 1,) all 0 before and after.
    gram: (n_pairs,)
    """
    row_starts, columns, _ = pairs
    for user in range(len(likes.user_weights)):
        first = np.uint64(likes.indptr[user])
        last = np.uint64(likes.indptr[user + 1])
        for entry in range(first, last):
            marks[column_of[likes.items[entry]]] = likes.user_weights[user]
        for entry in range(first, last):
            _prefetch_row(likes.items, entry, row_starts, columns, gram)
            item = likes.items[entry]
            for pair in range(np.uint64(row_starts[item]), np.uint64(row_starts[item + 1])):
                gram[pair] += marks[columns[pair]]
        for entry in range(first, last):
            marks[column_of[likes.items[entry]]] = 0


@kernel(writes=["scores", "product"])
def add_gram_product(likes: Likes, pairs: Csr, scores: Array, product: Array) -> None:
    """Add X'WXP at the kept pairs, where P is `pairs` with its values. X'WX itself is never formed.

    scores: (n_columns,) all 0 before and after. In between it holds one user's row of XP.
    product: (n_pairs,)
    """
    row_starts, columns, values = pairs
    for user in range(len(likes.user_weights)):
        first = np.uint64(likes.indptr[user])
        last = np.uint64(likes.indptr[user + 1])
        pairs_met = 0
        for entry in range(first, last):
            _prefetch_row(likes.items, entry, row_starts, columns, values)
            item = likes.items[entry]
            pairs_met += row_starts[item + 1] - row_starts[item]
            for pair in range(np.uint64(row_starts[item]), np.uint64(row_starts[item + 1])):
                scores[columns[pair]] += values[pair]

        weight = likes.user_weights[user]
        for entry in range(first, last):
            _prefetch_row(likes.items, entry, row_starts, product, product[8:])
            item = likes.items[entry]
            for pair in range(np.uint64(row_starts[item]), np.uint64(row_starts[item + 1])):
                product[pair] += weight * scores[columns[pair]]

        # Clearing the whole array is vectorised, and so costs less than visiting a sixteenth of it.
        if pairs_met * _FLOATS_IN_CACHE_LINE > len(scores):
            for column in range(len(scores)):
                scores[column] = 0
        else:
            for item in likes.items[first:last]:
                for pair in range(np.uint64(row_starts[item]), np.uint64(row_starts[item + 1])):
                    scores[columns[pair]] = 0


@inlined
def _prefetch_row(items: Array, entry: int, row_starts: Array, first_array: Array, second_array: Array) -> None:
    """Ask for the row of an item that is soon to be read, because rows lie anywhere in memory."""
    item = items[min(int(np.int64(entry)) + _ITEMS_AHEAD, len(items) - 1)]
    start = row_starts[item]
    for pair in range(start, min(row_starts[item + 1], start + _ENTRIES_PREFETCHED), _FLOATS_IN_CACHE_LINE):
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
