"""A sparse vector times a sparse matrix. Similarities and scores are both this product."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from itemcf_tasks.kernels.compile import Array, helper, prefetch

# Adding anything but -0.0 to -0.0 changes its bits, which tells a sum that cancelled from one never begun.
UNTOUCHED = -0.0
_UNTOUCHED_BITS = -(2**63)
_AHEAD = 4


class Workspace(NamedTuple):
    sums: Array  # float64, so that counts stay exact and the order of users does not show in float32 results
    found: Array
    dots: Array
    scores: Array


OutWorkspace: TypeAlias = Workspace


def new_workspace(width: int) -> Workspace:
    size = width + 1
    return Workspace(np.full(size, UNTOUCHED), np.empty(size, np.uint32), np.empty(size), np.empty(size, np.float32))


@helper
def _is_touched(total: float) -> bool:
    return np.float64(total).view(np.int64) != _UNTOUCHED_BITS


@helper
def multiply(
    rows: Array,
    factors: Array,
    starts: Array,
    stops: Array,
    columns: Array,
    values: Array,
    width: int,
    skip: int,
    work: OutWorkspace,
) -> int:
    """Sum the given rows, each times its factor, leaving out column `skip`.

    Returns how many columns were met. They are in `work.found`, and their sums in `work.dots`.
    """
    sums, found, dots = work.sums, work.found, work.dots
    entries = 0
    for row in rows:
        entries += stops[row] - starts[row]
    is_dense = entries > width // 2
    sums[skip] = 1.0
    count = np.uint64(0)
    for k in range(len(rows)):
        if k + _AHEAD < len(rows):
            coming = starts[rows[k + _AHEAD]]
            for line in range(0, 48, 16):
                prefetch(columns, coming + line)
                prefetch(values, coming + line)
        start, stop, factor = np.uint64(starts[rows[k]]), np.uint64(stops[rows[k]]), np.float64(factors[k])
        if is_dense:
            _add_row(columns, values, start, stop, factor, sums)
            continue
        for p in range(start, stop):
            column = columns[p]
            total = sums[column]
            found[count] = column
            count += np.uint64(not _is_touched(total))
            sums[column] = total + (factor * values[p] + 0.0)
    sums[skip] = UNTOUCHED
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
