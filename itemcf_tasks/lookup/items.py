"""A run's items: from ids to numbers, and from numbers to ids and titles."""

from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.catalog import Catalog
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.lookup.answers import Id, Item
from itemcf_tasks.lookup.cells import NOT_FOUND, RECENT_IDS, IdFinder, cells_of, id_text


class Items:
    def __init__(self, item_ids: pa.Array, catalog: Catalog | None) -> None:
        self._ids = item_ids
        self.titles = catalog.read_titles() if catalog else pa.nulls(len(item_ids), pa.string())
        self.id_at = cells_of(item_ids)
        self.title_at = cells_of(self.titles)

    @cached_property
    def _position(self) -> Callable[[str], int]:
        return lru_cache(RECENT_IDS)(IdFinder(self._ids).position)

    def number_of(self, item: Id) -> int:
        """Or NOT_FOUND."""
        return self._position(id_text(item))

    def numbers_of(self, items: Iterable[Id], what: str) -> list[int]:
        """Of those that are known, in the order given. `what` names the argument in an error."""
        if isinstance(items, str | int):
            raise ItemcfError(f"{what} is a list of items, such as [{items!r}]")
        return [number for number in map(self.number_of, items) if number != NOT_FOUND]

    def numbers_of_column(self, column: pa.Array) -> Array:
        """(len(column),) int32 for ids that are all known, with NOT_FOUND for a null."""
        encoded = column.dictionary_encode()
        # Searching for all the items among the few that occur takes a much smaller table than the other way round.
        codes = ids.find(self._ids, encoded.dictionary)
        number_of_code = np.full(len(encoded.dictionary) + 1, NOT_FOUND, np.int32)
        number_of_code[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
        return number_of_code.take(encoded.indices.fill_null(-1).to_numpy())

    def at(self, number: int) -> Item:
        return Item(self.id_at(number), self.title_at(number))
