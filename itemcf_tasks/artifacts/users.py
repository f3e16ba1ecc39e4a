"""The rating matrix by user: the output of toUserVectors."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import Field

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.base import Artifact, File, Rows, Stored
from itemcf_tasks.artifacts.blocks import Block, Numbers, Times, Values, empty
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.kernels.sparse import Csr, rows_of_entries, select_rows, tally_nonzero


@dataclass(frozen=True)
class UserRatings(Block):
    """The first arrays of a `UserBlock`, for a reader that needs no more."""

    ids: pa.Array  # (n_users,)
    indptr: Array  # (n_users + 1,)
    items: Numbers  # (n_entries,) the items' numbers
    values: Values  # (n_entries,) float32; 0 only marks the item as seen

    @property
    def matrix(self) -> Csr:
        return Csr(self.indptr, self.items, self.values)

    def item_counts(self, num_items: int) -> Array:
        """(num_items,) how many of the users have each item with a value other than 0."""
        return tally_nonzero(self.items, self.values, num_items)


@dataclass(frozen=True)
class UserBlock(UserRatings):
    """Some users, with one entry for each item that a user has. A user's entries are in order of item."""

    times: Times  # (n_entries,) of the pair's latest (target) event, or empty where the input has no times
    types: Array = empty(np.uint16)  # (n_entries,) a bit for each type of the pair's events, or empty without types
    # (n_entries,) the pair's target events, of which older ones count less. Empty if no pair is repeated.
    frequencies: Values = empty(np.float32)
    given_values: Values = empty(np.float32)  # (n_entries,) the values before dislikes became 0, or empty if the same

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


class EventMeaning(Stored, frozen=True):
    """What the events' values, times and types are taken to mean."""

    min_rating: float | None = None  # A value under this only marks its item as seen.
    rating_scale: tuple[float, float] | None = None  # its ends, if the values were recognised as ratings
    has_values: bool = False  # other than 1, and without a minimum from the user
    clock: int | None = None  # the time that trends are measured from; None where the input has no times
    types: list[str] = Field(default_factory=list)  # in the order of the bits of `UserBlock.types`
    target: str | None = None
    given_weights: dict[str, float] | None = None

    @property
    def target_bits(self) -> int:
        """The types that are predicted, and that make an item seen. Without a target, all do."""
        return 1 << self.types.index(self.target) if self.target else 0xFFFF

    def is_target(self, block: UserBlock) -> Array:
        """(n_entries,) whether the pair has a target event. It is empty if all pairs have."""
        return (block.types & self.target_bits) != 0 if self.target else np.empty(0, bool)

    def notes(self) -> list[str]:
        notes = []
        if self.rating_scale:
            low, high = self.rating_scale
            notes.append(
                f"The values are taken for ratings from {low:g} to {high:g}: one under {self.min_rating:g} only marks "
                "its item as seen. --min-rating overrides this."
            )
        elif self.has_values:
            notes.append(
                "The values are taken for counts or amounts, not for ratings: any positive one shows a liking. "
                "--min-rating overrides this."
            )
        if self.target:
            notes.append(f"Predicting {self.target} events. Other types are evidence, and do not make an item seen.")
        elif len(self.types) > 1:
            notes.append(
                f"The events have the types {', '.join(self.types)}. All of them are predicted, and each makes its "
                "item seen. To predict just one, name it with --target-event."
            )
        return notes


class UserVectors(Artifact, frozen=True):
    """Every user's vector. A user's block follows from the hash of the id; see `ids.block_of`."""

    index: ItemIndex
    blocks: list[File]  # each a UserBlock
    users_per_block: list[int]
    item_counts: File
    ratings: int
    typical_length: float  # of the vector that a random rating is in
    meaning: EventMeaning

    @property
    def is_timed(self) -> bool:
        return self.meaning.clock is not None

    @property
    def min_rating(self) -> float | None:
        return self.meaning.min_rating

    @property
    def num_users(self) -> int:
        return sum(self.users_per_block)

    def user_ids(self) -> pa.Array:
        """In order of the users' numbers, which run through the blocks."""
        return ids.concat(UserBlock.read_packed(path).ids for path in self.blocks)

    def counters(self) -> dict[str, int]:
        return {"numUsers": self.num_users, "USERS": self.num_users, "RATINGS": self.ratings}

    def notes(self) -> list[str]:
        return self.meaning.notes()

    def rows(self) -> Rows:
        item_ids = self.index.ids()
        for block in map(UserBlock.read, self.blocks):
            if not len(block.items):
                continue
            table = block.pairs(item_ids).append_column("value", pa.array(block.values))
            if self.is_timed:
                table = table.append_column("time", pa.array(block.times, pa.timestamp("us", "UTC")))
            yield table
