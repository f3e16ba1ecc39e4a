"""Reads the catalogue, with all its columns."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks import ids
from itemcf_tasks.ratings import reading
from itemcf_tasks.ratings.layout import Layout
from itemcf_tasks.ratings.sources import Source
from itemcf_tasks.settings.reading import SideFileSettings


@dataclass(frozen=True)
class Catalog:
    # A row for each row of the files that has an item, in their order. Every column is text under its name in the
    # header, or column1, column2 and so on. An empty cell is "", and the values of a list are joined by "|".
    table: pa.Table
    item_column: str
    title_column: str | None

    @property
    def item_ids(self) -> pa.Array:
        """Each row's item, as `ids.find` takes them."""
        return ids.narrow(self.table[self.item_column].combine_chunks())

    @property
    def titles(self) -> pa.Array:
        """Each row's title, or "" if it has none."""
        return self.table[self.title_column].combine_chunks() if self.title_column else pa.repeat("", len(self.table))


def read_catalog(sources: list[Source], settings: SideFileSettings, known_item_ids: pa.Array) -> Catalog:
    """`known_item_ids` are the ratings' items, which decide between several columns of ids."""
    tables: list[pa.Table] = []
    item_column = "item"
    title_column = None
    for layout in reading.list_layouts("catalog", sources, settings):
        column_names = _column_names(layout)
        item_position = _item_position(layout, settings, known_item_ids)
        title_position = layout.positions.get("title")
        # Later files may call their ids and titles by other names than the first.
        if not tables:
            item_column = column_names[item_position]
        column_names[item_position] = item_column
        if title_position is not None:
            title_column = title_column or column_names[title_position]
            column_names[title_position] = title_column
        tables.append(_read_all_columns(layout, item_position, settings).rename_columns(column_names))
    reading.check_unchanged(sources)
    if not tables:
        return Catalog(pa.table({item_column: pa.array([], pa.string())}), item_column, None)
    joined = pa.concat_tables(tables, promote_options="default")
    filled = pa.table([column.fill_null("") for column in joined.columns], joined.column_names)
    return Catalog(filled.combine_chunks(), item_column, title_column)


def _column_names(layout: Layout) -> list[str]:
    """A column without a name of its own is called by its position."""
    found: list[str] = []
    for position, name in enumerate(layout.names or [""] * layout.width, 1):
        found.append(name if name and name not in found else f"column{position}")
    return found


def _item_position(layout: Layout, settings: SideFileSettings, known_item_ids: pa.Array) -> int:
    """Among the columns with the surest names that hold any known item, the one that holds the most."""

    def count_known(position: int) -> int:
        tables = reading.read_whole(replace(layout, positions={"item": position}, integer_ids=frozenset()), settings)
        items = pc.unique(ids.concat(reading.decoded_ids(table["item"]) for table in tables))
        return int((ids.find(items, known_item_ids) >= 0).sum())

    tiers = reading.item_candidates(layout)
    if sum(map(len, tiers)) > 1:
        for tier in filter(None, tiers):
            counts = [count_known(position) for position in tier]
            if any(counts):
                return tier[counts.index(max(counts))]
    return layout.positions["item"]


def _read_all_columns(layout: Layout, item_position: int, settings: SideFileSettings) -> pa.Table:
    roles = ["item" if position == item_position else f"column{position}" for position in range(layout.width)]
    layout = replace(layout, positions={role: position for position, role in enumerate(roles)})
    schema = pa.schema(dict.fromkeys(roles, pa.string()))
    chunks = [table.select(roles).cast(schema) for table in reading.read_whole(layout, settings)]
    return pa.concat_tables([schema.empty_table(), *chunks])
