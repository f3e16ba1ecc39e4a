"""A sparse vector times a sparse matrix. Similarities and scores are both this product."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from itemcf_tasks.kernels.compile import Array, helper, prefetch

# Adding anything but -0.0 to -0.0 changes its bits, which tells a sum that cancelled from one never begun.
UNTOUCHED = -0.0
_UNTOUCHED_BITS = -(2**63)
_AHEAD, _PREFETCHED = 4, 256  # rows, and entries of each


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
def multiply(
    terms: Terms, first: int, last: int, columns: Array, values: Array, width: int, skip: Array, work: OutWorkspace
) -> int:
    """Sum the terms from `first` to `last`, leaving out the columns in `skip`.

    Returns how many columns were met. They are in `work.found`, and their sums in `work.dots`.
    """
    starts, stops, factors = terms
    sums, found, dots = work.sums, work.found, work.dots
    entries = 0
    for k in range(np.uint64(first), np.uint64(last)):
        entries += stops[k] - starts[k]
    is_dense = entries > width // 2
    for column in skip:
        sums[column] = 1.0
    count = np.uint64(0)
    for k in range(first, last):
        coming = np.uint64(min(k + _AHEAD, len(starts) - 1))
        for line in range(starts[coming], min(stops[coming], starts[coming] + _PREFETCHED) + 15, 16):
            prefetch(columns, line)
            prefetch(values, line)
        start, stop, factor = np.uint64(starts[k]), np.uint64(stops[k]), factors[k]
        if is_dense:
            _add_row(columns, values, start, stop, factor, sums)
            continue
        for p in range(start, stop):
            column = columns[p]
            total = sums[column]
            found[count] = column
            count += np.uint64(not _is_touched(total))
            sums[column] = total + (factor * values[p] + 0.0)
    for column in skip:
        sums[column] = UNTOUCHED
    if is_dense:
        for column in range(np.uint64(width)):
            total = sums[column]
            found[count], dots[count], sums[column] = column, total, UNTOUCHED
            count += np.uint64(_is_touched(total))
    else:
        for p in range(count):
            dots[p] = sums[found[p]]
            sums[found[p]] = UNTOUCHED
    return np.int64(count)  # type: ignore[return-value]


@helper
def _add_row(columns: Array, values: Array, start: np.uint64, stop: np.uint64, factor: float, sums: Array) -> None:
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    p = start
    while p + four <= stop:  # a row's columns differ, so four sums can be read before any is written
        a, b, c, d = columns[p], columns[p + one], columns[p + two], columns[p + three]
        sums[a], sums[b], sums[c], sums[d] = (
            sums[a] + (factor * values[p] + 0.0),
            sums[b] + (factor * values[p + one] + 0.0),
            sums[c] + (factor * values[p + two] + 0.0),
            sums[d] + (factor * values[p + three] + 0.0),
        )
        p += four
    while p < stop:
        sums[columns[p]] += factor * values[p] + 0.0
        p += one
