"""A matrix that has a row for each item is kept in stripes: one file for each range of consecutive items."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.base import File, Rows, Stored
from itemcf_tasks.kernels.sparse import Csr, ranks_of_entries, rows_of_entries, split
from itemcf_tasks.store import tables


class Stripes(Stored, frozen=True):
    files: list[File]
    bounds: list[int]  # stripe k has the items from `bounds[k]` up to `bounds[k + 1]`

    def __len__(self) -> int:
        return len(self.files)

    def items_of(self, stripe: int) -> range:
        return range(self.bounds[stripe], self.bounds[stripe + 1])

    def read(self, stripe: int) -> Csr:
        return blocks.read_matrix(self.files[stripe])

    def matrices(self) -> Iterator[tuple[int, Csr]]:
        """Each stripe's first item, and its rows."""
        for stripe in range(len(self)):
            yield self.bounds[stripe], self.read(stripe)

    def part(self, start: int, stop: int) -> "Stripes":
        return Stripes(files=self.files[start:stop], bounds=self.bounds[start : stop + 1])


def neighbour_rows(item_ids: pa.Array, first_item: int, matrix: Csr) -> Rows:
    """The rows of an item-item matrix that starts at `first_item`, under the original ids."""
    for start, stop in pairwise(split(np.diff(matrix.indptr), 4 * tables.GROUP_ROWS)):
        indptr = matrix.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        columns = {
            "item": item_ids[first_item + start :].take(rows_of_entries(indptr)),
            "neighbour": item_ids.take(matrix.columns[entries]),
            "score": matrix.values[entries],
            "rank": ranks_of_entries(indptr),
        }
        yield pa.table(columns)
