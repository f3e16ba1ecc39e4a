"""Matrices of items by items. A row belongs to an item, holds its neighbours, and is sorted best first."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.base import Artifact, File, Rows
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.stripes import Stripes, neighbour_rows


class PartialLists(Artifact, frozen=True):
    """The output of pairwiseSimilarity. An item of the head has several lists, and any other item has one."""

    index: ItemIndex
    lists: Stripes
    head_lists: list[File]  # for each stripe, what its items offer to the items of the head, by rows from item 0
    head: int
    neighbours_per_item: int
    pairs: int

    def counters(self) -> dict[str, int]:
        return {"COOCCURRENCES": self.pairs, "PRUNED_COOCCURRENCES": 0}

    def rows(self) -> Rows:
        item_ids = self.index.ids()
        first_items = self.lists.bounds[:-1] + [0] * len(self.head_lists)
        for number, path in enumerate(self.lists.files + self.head_lists):
            for table in neighbour_rows(item_ids, first_items[number], blocks.read_matrix(path)):
                yield table.append_column("list", pa.array(np.full(len(table), number)))


class ItemItemMatrix(Artifact, frozen=True):
    index: ItemIndex
    stripes: Stripes
    entries: int
    longest_row: int  # No row has more entries than this.

    def counters(self) -> dict[str, int]:
        return {"SIMILARITIES": self.entries}

    def rows(self) -> Rows:
        item_ids = self.index.ids()
        for first_item, matrix in self.stripes.matrices():
            yield from neighbour_rows(item_ids, first_item, matrix)


@dataclass(frozen=True)
class Directory(Block):
    indptr: Array  # (n_items + 1,) where each row starts, as if the stripes were one file


class IndexedMatrix(Artifact, frozen=True):
    """A matrix whose rows can be found without opening every stripe."""

    matrix: ItemItemMatrix
    directory: File
    items_with_neighbours: int

    def row_starts(self) -> Array:
        return Directory.read(self.directory).indptr

    def counters(self) -> dict[str, int]:
        return {"ITEMS_WITH_NEIGHBOURS": self.items_with_neighbours}

    def rows(self) -> Rows:
        return self.matrix.rows()
