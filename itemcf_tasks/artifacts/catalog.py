"""The output of readCatalog."""

from dataclasses import dataclass

import pyarrow as pa

from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.base import Artifact, File, Rows
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.preferences import no_match_note


@dataclass(frozen=True)
class Titles(Block):
    titles: pa.Array  # (n_items,) null for an item that has none


class Catalog(Artifact, frozen=True):
    """What the catalogue says about each item, in order of the items' numbers."""

    index: ItemIndex
    titles: File
    attributes: File | None  # the other columns, if there are any
    items_titled: int
    items_found: int

    def read_titles(self) -> pa.Array:
        return Titles.read(self.titles).titles

    def read_attributes(self) -> dict[str, pa.Array]:
        """Each column as text, with null for an empty cell. Items that have no ratings follow those that have."""
        return blocks.read_columns(self.attributes) if self.attributes else {}

    def counters(self) -> dict[str, int]:
        return {"TITLES": self.items_titled, "ITEMS_IN_CATALOG": self.items_found}

    def notes(self) -> list[str]:
        return [] if self.items_found else [no_match_note("catalogue")]

    def rows(self) -> Rows:
        attributes = {name: column[: self.index.size] for name, column in self.read_attributes().items()}
        yield pa.table({"item": self.index.ids(), "title": self.read_titles()} | attributes)
