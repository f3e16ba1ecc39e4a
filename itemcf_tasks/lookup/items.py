"""A run's items: from ids to numbers, and from numbers to ids and titles."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.catalog import Catalog
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.lookup.answers import Id, Item
from itemcf_tasks.lookup.cells import NOT_FOUND, IdFinder, cells_of, id_text


class Items:
    def __init__(self, item_ids: pa.Array, catalog: Catalog | None) -> None:
        self._ids = item_ids
        self._has_titles = catalog is not None
        self.titles = catalog.read_titles() if catalog else pa.nulls(len(item_ids), pa.string())
        self.id_at = cells_of(item_ids)
        self.title_at = cells_of(self.titles)

    @cached_property
    def _finder(self) -> IdFinder:
        return IdFinder(self._ids)

    def number_of(self, item: Id) -> int:
        """Or NOT_FOUND."""
        return self._finder.position(id_text(item))

    def numbers_of(self, items: Iterable[Id], what: str) -> Array:
        """Of those that are known, in the order given. `what` names the argument in an error."""
        if isinstance(items, str | int):
            raise ItemcfError(f"{what} is a list of items, such as [{items!r}]")
        return np.array([number for number in map(self.number_of, items) if number != NOT_FOUND], np.uint32)

    def title_of(self, item: Id) -> str | None:
        """Of an item that is known."""
        return self.title_at(self.number_of(item)) if self._has_titles else None

    def at(self, number: int) -> Item:
        return Item(self.id_at(number), self.title_at(number))
