"""The users' side of scoring: the outputs of prePartialMultiply2 and partialMultiply."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.base import Artifact, File, Rows, Stored
from itemcf_tasks.artifacts.blocks import Block, Values, empty
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.scoring import Scoring
from itemcf_tasks.artifacts.users import UserBlock
from itemcf_tasks.artifacts.weights import ScoringWeights


@dataclass(frozen=True)
class EntryWeights(Block):
    weights: Values  # for each entry of a UserBlock, how much it counts in the scores
    own_scores: Array = empty(np.float32)  # what each entry adds to the score of its own item, if the rule says any


@dataclass(frozen=True)
class ItemNumbers(Block):
    items: Array


class Preferences(Artifact, frozen=True):
    """The users to serve, and how much each of their items counts."""

    index: ItemIndex
    blocks: list[File]  # each a UserBlock
    weights: list[File]  # an EntryWeights for each block
    scoring: Scoring
    has_text_users: bool
    users_to_serve: int
    listed_users_found: int | None  # None where every user is served

    def read_block(self, number: int) -> tuple[UserBlock, EntryWeights]:
        block, entries = self.read_packed_block(number)
        return block.unpacked(), entries.unpacked()

    def read_packed_block(self, number: int) -> tuple[UserBlock, EntryWeights]:
        block = UserBlock.read_packed(self.blocks[number])
        entries = EntryWeights.read_packed(self.weights[number])
        return replace(block, ids=ids.as_kind(block.ids, self.has_text_users)), entries

    def counters(self) -> dict[str, int]:
        counters = {"USERS_TO_SERVE": self.users_to_serve}
        if self.listed_users_found is not None:
            counters["USERS_FOUND"] = self.listed_users_found
        return counters

    def notes(self) -> list[str]:
        return [no_match_note("list of users")] if self.listed_users_found == 0 else []

    def rows(self) -> Rows:
        item_ids = self.index.ids()
        for block, entries in map(self.read_block, range(len(self.blocks))):
            yield block.pairs(item_ids).append_column("weight", pa.array(entries.weights))


def no_match_note(what: str) -> str:
    return f"No id in the {what} is in the ratings. Were the right columns read?"


class Slice(Stored, frozen=True):
    """Consecutive users of one block, whom one task scores."""

    block: int
    part: int  # its place among the slices of the block
    start: int
    stop: int


class Slices(Artifact, frozen=True):
    """The users in slices, each with the items whose rows it needs."""

    weights: ScoringWeights
    preferences: Preferences
    slices: list[Slice]
    needed_items: list[File]  # for each block, an ItemNumbers part for each of its slices

    def items_needed_by(self, users: Slice) -> Array:
        return ItemNumbers.read(self.needed_items[users.block], users.part).items

    def counters(self) -> dict[str, int]:
        return {"SLICES": len(self.slices)}

    def rows(self) -> Rows:
        item_ids = self.preferences.index.ids()
        row_lengths = np.diff(self.weights.matrix.row_starts())
        for number, users in enumerate(self.slices):
            block, entries = self.preferences.read_block(users.block)
            weights = entries.weights[block.indptr[users.start] : block.indptr[users.stop]]
            block = block.take_users(np.arange(users.start, users.stop))
            table = block.pairs(item_ids).append_column("weight", pa.array(weights))
            table = table.append_column("neighbours", pa.array(row_lengths[block.items]))
            table = table.append_column("slice", pa.array(np.full(len(table), number)))
            yield table.filter(weights != 0)
