"""How recent each of a user's items is."""

from __future__ import annotations

import numpy as np

from itemcf_tasks.kernels.compile import Array, Out, kernel

_SHORT = 256


def newer_counts(indptr: Array, times: Array) -> Array:
    """For each entry, how many of its row are newer. Entries of one moment, such as a basket, rank alike."""
    counts = np.empty(len(times), np.float32)
    _count_short_rows(indptr, times, counts)
    for row in np.flatnonzero(np.diff(indptr) > _SHORT):
        entries = slice(indptr[row], indptr[row + 1])
        _count_by_order(times[entries], np.argsort(times[entries]), counts[entries])
    return counts


@kernel
def _count_short_rows(indptr: Array, times: Array, counts: Out) -> None:
    """Comparing all pairs vectorises, and beats a sort at these lengths."""
    for row in range(len(indptr) - 1):
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        if stop - start <= _SHORT:
            for p in range(start, stop):
                newer = 0
                for q in range(start, stop):
                    newer += times[q] > times[p]
                counts[p] = newer


@kernel
def _count_by_order(times: Array, order: Array, counts: Out) -> None:
    newer, last = 0, len(order) - 1
    for k in range(last, -1, -1):
        if k < last and times[order[k]] < times[order[k + 1]]:
            newer = last - k
        counts[order[k]] = newer
