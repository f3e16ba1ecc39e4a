"""The rating matrix by user: the output of toUserVectors."""

from dataclasses import dataclass, fields, replace
from typing import Self

import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.base import Artifact, File, Rows
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.kernels.sparse import Csr, rows_of_entries, select_rows


@dataclass(frozen=True)
class UserBlock(Block):
    """Some users, with one entry for each item that a user has. A user's entries are in order of item."""

    ids: pa.Array  # (n_users,)
    indptr: Array  # (n_users + 1,)
    items: Array  # (n_entries,) the items' numbers
    values: Array  # (n_entries,) float32; 0 only marks the item as seen
    times: Array  # (n_entries,) of the pair's latest event, or empty where the input has no times

    @property
    def matrix(self) -> Csr:
        return Csr(self.indptr, self.items, self.values)

    def take_users(self, rows: Array) -> Self:
        indptr, entries = select_rows(self.indptr, rows)
        return replace(self._take_entries(entries), ids=self.ids.take(rows), indptr=indptr)

    def _take_entries(self, entries: Array) -> Self:
        names = [declared.name for declared in fields(self) if declared.name not in ("ids", "indptr")]
        return replace(self, **{name: getattr(self, name)[entries] for name in names if len(getattr(self, name))})

    def pairs(self, item_ids: pa.Array) -> pa.Table:
        """The user and the item of each entry, under their original ids."""
        return pa.table({"user": self.ids.take(rows_of_entries(self.indptr)), "item": item_ids.take(self.items)})


@dataclass(frozen=True)
class ItemCounts(Block):
    counts: Array  # (n_items,) the users who like each item
    heat: Array  # (n_items,) the same, with older events counting less


class UserVectors(Artifact, frozen=True):
    """Every user's vector. A user's block follows from the hash of the id; see `ids.block_of`."""

    index: ItemIndex
    blocks: list[File]  # each a UserBlock
    users_per_block: list[int]
    item_counts: File
    ratings: int
    typical_length: float  # of the vector that a random rating is in
    is_timed: bool

    @property
    def num_users(self) -> int:
        return sum(self.users_per_block)

    def user_ids(self) -> pa.Array:
        """In order of the users' numbers, which run through the blocks."""
        return ids.concat(UserBlock.read(path).ids for path in self.blocks)

    def counters(self) -> dict[str, int]:
        return {"numUsers": self.num_users, "USERS": self.num_users, "RATINGS": self.ratings}

    def rows(self) -> Rows:
        item_ids = self.index.ids()
        for block in map(UserBlock.read, self.blocks):
            if not len(block.items):
                continue
            table = block.pairs(item_ids).append_column("value", pa.array(block.values))
            if self.is_timed:
                table = table.append_column("time", pa.array(block.times, pa.timestamp("us", "UTC")))
            yield table
