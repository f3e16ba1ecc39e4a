"""A sparse vector times a sparse matrix. Similarities and scores are both this product.

The product adds up some rows of the matrix, each times a factor. One such row with its factor is a term.
"""

from typing import NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.compile import helper, inlined, prefetch

# A sum starts as -0.0. Adding any other value changes its bits, which tells a sum that cancelled from an unused one.
UNTOUCHED = -0.0
_UNTOUCHED_BITS = -(2**63)
_TERMS_AHEAD = 6
_ENTRIES_PREFETCHED = 256
_ENTRIES_IN_CACHE_LINE = 16
_SUMS_IN_CACHE = 1 << 17


class Terms(NamedTuple):
    """The terms of many products, one product after the other, so that rows can be fetched before they are needed."""

    starts: Array  # (n_terms,) the row's first entry in the matrix
    stops: Array  # (n_terms,)
    factors: Array  # (n_terms,)


class Workspace(NamedTuple):
    """Each array has one element for every column of the matrix, and one more."""

    sums: Array  # by column; float64, so that counts stay exact and the order of users does not show in float32
    found: Array  # the columns that the last product met
    dots: Array  # their sums
    spare: Array
    scores: Array  # their final float32 values


def new_workspace(width: int) -> Workspace:
    size = width + 1
    return Workspace(
        sums=np.full(size, UNTOUCHED),
        found=np.empty(size, np.uint32),
        dots=np.empty(size, np.float64),
        spare=np.empty(size, np.float64),
        scores=np.empty(size, np.float32),
    )


@helper
def _is_touched(total: float) -> bool:
    return np.float64(total).view(np.int64) != _UNTOUCHED_BITS


@helper
def is_dense(terms: Terms, first: int, last: int, width: int) -> bool:
    """Whether scanning all the sums afterwards costs less than noting each one when it is first touched."""
    entries = 0
    for term in range(np.uint64(first), np.uint64(last)):
        entries += terms.stops[term] - terms.starts[term]
    return entries > width // 2


@helper
def multiply(
    terms: Terms, first: int, last: int, columns: Array, values: Array, width: int, skip: Array, work: Workspace
) -> int:
    """Add up the terms from `first` to `last`, leaving out the columns in `skip`.

    columns, values: the entries of the matrix, whose columns are all under `width`.
    Returns how many columns were met. They are in `work.found`, and their sums are in `work.dots`.
    """
    if not is_dense(terms, first, last, width):
        return _multiply_sparse(terms, first, last, columns, values, width, skip, work)
    sums = work.sums
    for term in range(first, last):
        add_term(terms, term, columns, values, sums)
    for column in skip:
        sums[column] = UNTOUCHED
    return collect(sums, width, work)


@inlined
def _multiply_sparse(
    terms: Terms, first: int, last: int, columns: Array, values: Array, width: int, skip: Array, work: Workspace
) -> int:
    sums = work.sums
    found = work.found
    # A skipped column looks as if it had been met already, so it is never noted.
    for column in skip:
        sums[column] = 1.0
    count = np.uint64(0)
    last_entry = np.uint64(len(columns) - 1)
    for term in range(first, last):
        _prefetch_row(terms, term, columns, values)
        start = np.uint64(terms.starts[term])
        factor = terms.factors[term]
        distance_to_coming_row = np.uint64(terms.starts[min(term + 2, len(terms.starts) - 1)]) - start
        for entry in range(start, np.uint64(terms.stops[term])):
            if width > _SUMS_IN_CACHE:
                prefetch(sums, np.int64(columns[min(entry + distance_to_coming_row, last_entry)]))
            column = columns[entry]
            total = sums[column]
            found[count] = column
            count += np.uint64(not _is_touched(total))
            sums[column] = total + (factor * values[entry] + 0.0)
    for column in skip:
        sums[column] = UNTOUCHED
    for position in range(count):
        work.dots[position] = sums[found[position]]
        sums[found[position]] = UNTOUCHED
    return np.int64(count)  # type: ignore[return-value]


@inlined
def add_term(terms: Terms, term: int, columns: Array, values: Array, sums: Array) -> None:
    _prefetch_row(terms, term, columns, values)
    factor = terms.factors[term]
    for entry in range(np.uint64(terms.starts[term]), np.uint64(terms.stops[term])):
        # Adding 0.0 turns a product of -0.0 into 0.0, so that it marks the sum as touched.
        sums[columns[entry]] += factor * values[entry] + 0.0


@helper
def collect(sums: Array, width: int, work: Workspace) -> int:
    """Move the touched sums into `work`, as `multiply` leaves them, and return how many there are."""
    found = work.found
    dots = work.dots
    count = np.uint64(0)
    for column in range(np.uint64(width)):
        total = sums[column]
        found[count] = column
        dots[count] = total
        sums[column] = UNTOUCHED
        count += np.uint64(_is_touched(total))
    return np.int64(count)  # type: ignore[return-value]


@inlined
def _prefetch_row(terms: Terms, term: int, columns: Array, values: Array) -> None:
    """Ask for the row of a term that is soon to be added, because rows lie anywhere in memory."""
    coming = np.uint64(min(term + _TERMS_AHEAD, len(terms.starts) - 1))
    start = terms.starts[coming]
    stop = min(terms.stops[coming], start + _ENTRIES_PREFETCHED)
    for entry in range(start, stop + _ENTRIES_IN_CACHE_LINE - 1, _ENTRIES_IN_CACHE_LINE):
        prefetch(columns, entry)
        prefetch(values, entry)
