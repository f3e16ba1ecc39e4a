"""A sparse vector times a sparse matrix. Similarities and scores are both this product."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from itemcf_tasks.kernels.compile import Array, Out, helper, inlined, prefetch

# Adding anything but -0.0 to -0.0 changes its bits, which tells a sum that cancelled from one never begun.
UNTOUCHED = -0.0
_UNTOUCHED_BITS = -(2**63)
_AHEAD, _PREFETCHED = 6, 256  # rows, and entries of each
_CACHED_SUMS = 1 << 17


class Terms(NamedTuple):
    """Rows of a matrix to add up, for many products in a row. Laid out flat, they can be fetched ahead of need."""

    starts: Array
    stops: Array
    factors: Array


class Workspace(NamedTuple):
    sums: Array  # float64, so that counts stay exact and the order of users does not show in float32 results
    found: Array
    dots: Array
    spare: Array
    scores: Array


OutWorkspace: TypeAlias = Workspace


def new_workspace(width: int) -> Workspace:
    size = width + 1
    kinds = (np.uint32, np.float64, np.float64, np.float32)
    return Workspace(np.full(size, UNTOUCHED), *(np.empty(size, kind) for kind in kinds))


@helper
def _is_touched(total: float) -> bool:
    return np.float64(total).view(np.int64) != _UNTOUCHED_BITS


@helper
def is_dense(terms: Terms, first: int, last: int, width: int) -> bool:
    """Whether scanning all the sums afterwards costs less than noting each one that is touched."""
    entries = 0
    for k in range(np.uint64(first), np.uint64(last)):
        entries += terms.stops[k] - terms.starts[k]
    return entries > width // 2


@helper
def multiply(
    terms: Terms, first: int, last: int, columns: Array, values: Array, width: int, skip: Array, work: OutWorkspace
) -> int:
    """Sum the terms from `first` to `last`, leaving out the columns in `skip`.

    Returns how many columns were met. They are in `work.found`, and their sums in `work.dots`.
    """
    sums, found = work.sums, work.found
    if is_dense(terms, first, last, width):
        for k in range(first, last):
            add_term(terms, k, columns, values, sums)
        for column in skip:
            sums[column] = UNTOUCHED
        return collect(sums, width, work)
    for column in skip:
        sums[column] = 1.0
    count, last_entry = np.uint64(0), np.uint64(len(columns) - 1)
    for k in range(first, last):
        _fetch_ahead(terms, k, columns, values)
        start, factor = np.uint64(terms.starts[k]), terms.factors[k]
        onward = np.uint64(terms.starts[min(k + 2, len(terms.starts) - 1)]) - start  # to a row that is soon added
        for p in range(start, np.uint64(terms.stops[k])):
            if width > _CACHED_SUMS:
                prefetch(sums, np.int64(columns[min(p + onward, last_entry)]))
            column = columns[p]
            total = sums[column]
            found[count] = column
            count += np.uint64(not _is_touched(total))
            sums[column] = total + (factor * values[p] + 0.0)
    for column in skip:
        sums[column] = UNTOUCHED
    for p in range(count):
        work.dots[p] = sums[found[p]]
        sums[found[p]] = UNTOUCHED
    return np.int64(count)  # type: ignore[return-value]


@inlined
def add_term(terms: Terms, k: int, columns: Array, values: Array, sums: Out) -> None:
    _fetch_ahead(terms, k, columns, values)
    factor = terms.factors[k]
    for p in range(np.uint64(terms.starts[k]), np.uint64(terms.stops[k])):
        sums[columns[p]] += factor * values[p] + 0.0


@helper
def collect(sums: Out, width: int, work: OutWorkspace) -> int:
    """Move the touched sums to `work`, as `multiply` leaves them."""
    found, dots, count = work.found, work.dots, np.uint64(0)
    for column in range(np.uint64(width)):
        total = sums[column]
        found[count], dots[count], sums[column] = column, total, UNTOUCHED
        count += np.uint64(_is_touched(total))
    return np.int64(count)  # type: ignore[return-value]


@inlined
def _fetch_ahead(terms: Terms, k: int, columns: Array, values: Array) -> None:
    coming = np.uint64(min(k + _AHEAD, len(terms.starts) - 1))
    start = terms.starts[coming]
    for line in range(start, min(terms.stops[coming], start + _PREFETCHED) + 15, 16):
        prefetch(columns, line)
        prefetch(values, line)
