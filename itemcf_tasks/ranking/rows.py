"""Fetches the rows of some items from a matrix that is stored in stripes."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import accumulate, pairwise
from threading import Lock
from typing import Any

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.matrices import IndexedMatrix
from itemcf_tasks.kernels.sparse import Csr, copy_runs, offsets

Row = tuple[Array, Array]  # columns and values
NO_ROW: Row = (np.empty(0, np.uint32), np.empty(0, np.float32))
Copy = Callable[[], None]
FEW_ROWS = 64  # Up to this many are quicker to slice out one by one than to copy with a kernel.


class RowReader:
    """Every matrix that this gives ends with one more row, `last_row`, which scoring uses for the prior."""

    def __init__(self, matrix: IndexedMatrix, last_row: Row = NO_ROW, kept_stripes: int | None = 0) -> None:
        self._stripes = matrix.matrix.stripes
        self._row_starts = matrix.row_starts()
        self._last_row = last_row
        self._read_stripe = lru_cache(kept_stripes)(self._stripes.read)
        self._keeps_stripes = kept_stripes != 0
        self._lock = Lock()
        self._whole: tuple[Csr, list[tuple[Any, Copy]]] | None = None

    def preload(self) -> None:
        for stripe in range(len(self._stripes)):
            self._read_stripe(stripe)

    def rows(self, items: Array) -> Csr:
        """A row for each of the items, which are distinct and in order."""
        if len(items) <= FEW_ROWS and self._keeps_stripes:
            columns, values = zip(*map(self._row, items.tolist()), self._last_row, strict=True)
            indptr = np.array([0, *accumulate(map(len, columns))])
            return Csr(indptr, np.concatenate(columns), np.concatenate(values))
        matrix, copies = self._prepare(items)
        for copy in copies:
            copy()
        return matrix

    def is_most_of_matrix(self, items: Array) -> bool:
        entries = self._row_starts[items + 1] - self._row_starts[items]
        return bool(entries.sum() > self._row_starts[-1] / 2)

    def all_rows(self) -> Csr:
        """The whole matrix. It is loaded once, and threads that ask for it together share the work."""
        with self._lock:
            if self._whole is None:
                matrix, copies = self._prepare(np.arange(len(self._row_starts) - 1))
                self._whole = matrix, [(Lock(), cache(copy)) for copy in copies]
        matrix, locked_copies = self._whole
        # First take the stripes that no other thread is copying, and then wait for the rest.
        for waits in (False, True):
            for lock, copy in locked_copies:
                if lock.acquire(blocking=waits):
                    try:
                        copy()
                    finally:
                        lock.release()
        return matrix

    def _row(self, item: int) -> Row:
        number = bisect_right(self._stripes.bounds, item) - 1
        stripe = self._read_stripe(number)
        row = item - self._stripes.bounds[number]
        entries = slice(stripe.indptr[row], stripe.indptr[row + 1])
        return stripe.columns[entries], stripe.values[entries]

    def _prepare(self, items: Array) -> tuple[Csr, list[Copy]]:
        """A matrix with room for the rows, and for each stripe a function that copies its rows in."""
        starts = self._row_starts[items]
        lengths = self._row_starts[items + 1] - starts
        last_columns, last_values = self._last_row
        indptr = offsets(np.append(lengths, len(last_columns)))
        matrix = Csr(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32))
        matrix.columns[indptr[-2] :] = last_columns
        matrix.values[indptr[-2] :] = last_values

        copies: list[Copy] = []
        for stripe, (low, high) in enumerate(pairwise(np.searchsorted(items, self._stripes.bounds).tolist())):
            if low < high:
                starts_in_stripe = starts[low:high] - self._row_starts[self._stripes.bounds[stripe]]
                read = partial(self._read_stripe, stripe)
                copies.append(partial(_copy, read, starts_in_stripe, lengths[low:high], matrix, indptr[low:high]))
        return matrix, copies


def _copy(read: Callable[[], Csr], source_starts: Array, lengths: Array, target: Csr, target_starts: Array) -> None:
    source = read()
    copy_runs(source.columns, source_starts, lengths, target.columns, target_starts)
    copy_runs(source.values, source_starts, lengths, target.values, target_starts)
