"""The output of itemFiltering."""

from dataclasses import dataclass

import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.base import Artifact, File, Rows, Stored
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.preferences import ItemNumbers, no_match_note


@dataclass(frozen=True)
class PairBlock(Block):
    """Pairs sorted by the hash of their user, so that any block of users finds its own in one range."""

    items: Array  # (n_pairs,) the items' numbers
    user_ids: pa.Array  # (n_pairs,)
    hashes: Array  # (n_pairs,)


@dataclass(frozen=True)
class ItemRules(Block):
    """What the rules on the catalogue's columns come to."""

    closed_items: Array  # the numbers of the items that `only` and `exclude` rule out
    boosts: Array  # (n_items,), or empty without `boost`
    group_indptr: Array  # (n_items + 1,) where each item's groups start, or empty without `max_per`
    groups: Array  # A group is one value of one column.
    limits: Array  # (n_groups,)


class FileMatches(Stored, frozen=True):
    """The rows of a user's file whose items are in the ratings."""

    files: list[File]
    size: int


class Filters(Artifact, frozen=True):
    """Which items may be recommended, and to whom. A part is None where the user gave no such file."""

    index: ItemIndex
    excluded_pairs: FileMatches | None = None  # PairBlocks
    listed_pairs: FileMatches | None = None  # PairBlocks of the only pairs that are allowed
    allowed_items: FileMatches | None = None  # ItemNumbers
    excluded_items: FileMatches | None = None  # ItemNumbers
    item_rules: File | None = None
    items_ruled_out: int = 0  # by those rules

    @property
    def has_item_rules(self) -> bool:
        """Whether any rule holds for every user alike, and so for an item's neighbours too."""
        return any([self.allowed_items, self.excluded_items, self.item_rules])

    def counters(self) -> dict[str, int]:
        parts = {
            "PAIRS_EXCLUDED": self.excluded_pairs,
            "PAIRS_ALLOWED": self.listed_pairs,
            "ITEMS_ALLOWED": self.allowed_items,
            "ITEMS_EXCLUDED": self.excluded_items,
        }
        counters = {counter: part.size for counter, part in parts.items() if part}
        if self.item_rules:
            counters["ITEMS_RULED_OUT"] = self.items_ruled_out
        return counters

    def notes(self) -> list[str]:
        parts = {
            "filter file's items": self.excluded_pairs,
            "pair file's items": self.listed_pairs,
            "items file": self.allowed_items,
            "file of items to exclude": self.excluded_items,
        }
        return [no_match_note(name) for name, part in parts.items() if part and not part.size]

    def rows(self) -> Rows:
        item_ids = self.index.ids()

        def table(users: pa.Array, items: Array, rule: str) -> pa.Table:
            users = ids.as_kind(users, text=True)
            return pa.table({"user": users, "item": item_ids.take(items), "rule": pa.repeat(rule, len(items))})

        for rule, pairs in (("excluded", self.excluded_pairs), ("listed", self.listed_pairs)):
            if pairs:
                yield from (table(block.user_ids, block.items, rule) for block in map(PairBlock.read, pairs.files))
        for rule, items in (("allowed", self.allowed_items), ("excluded", self.excluded_items)):
            if items:
                for numbers in map(ItemNumbers.read, items.files):
                    yield table(pa.nulls(len(numbers.items)), numbers.items, rule)
        if self.item_rules:
            closed_items = ItemRules.read(self.item_rules).closed_items
            yield table(pa.nulls(len(closed_items)), closed_items, "ruled out")
