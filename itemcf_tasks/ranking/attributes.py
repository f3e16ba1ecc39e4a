"""Turns rules on the catalogue's columns into arrays by item.

A cell may hold several values, as in `Comedy|Romance`. Names and values match whatever their case. An item that the
catalogue lacks has no values: `only` leaves it out, and `exclude`, `max_per` and `boost` leave it alone.
"""

import difflib
from collections.abc import Iterable
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.catalog import Catalog
from itemcf_tasks.artifacts.filters import ItemRules
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.kernels.sparse import group
from itemcf_tasks.ranking.metrics import pair_keys
from itemcf_tasks.settings.rules import FilterSettings, split_condition

SEPARATOR = "|"
CHOICES_SHOWN = 20
_NUMBER = r"^\+?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?$"


def _folded(value: str) -> str:
    """In lower case as Arrow has it, which for some letters differs from Python's."""
    return str(pc.utf8_lower(value).as_py())


class ColumnValues:
    """One column of the catalogue, as an entry for each value of each item."""

    def __init__(self, name: str, cells: pa.Array, num_items: int) -> None:
        self.name = name
        parts = pc.split_pattern(cells, SEPARATOR)
        texts = pc.utf8_trim_whitespace(parts.flatten())
        is_given = pc.not_equal(texts, "")
        self._texts = texts.filter(is_given)
        encoded = pc.utf8_lower(self._texts).dictionary_encode()
        self.code_of = {value: code for code, value in enumerate(encoded.dictionary.to_pylist())}
        items = pc.list_parent_indices(parts).filter(is_given).to_numpy()
        # Items without ratings add to the known values, so that a rule about them is no error, but have no entries.
        keys = np.unique(pair_keys(items, encoded.indices.to_numpy())[items < num_items])
        self.items = (keys >> 32).astype(np.uint32)
        self.codes = keys.astype(np.uint32)

    def codes_of(self, wanted: str | Iterable[str]) -> list[int]:
        """`wanted` is a list of values, or text with commas between them unless the whole of it is one value."""
        if isinstance(wanted, str):
            wanted = [wanted] if _folded(wanted.strip()) in self.code_of else wanted.split(",")
        values = [str(value).strip() for value in wanted]
        for value in values:
            if _folded(value) not in self.code_of:
                raise ItemcfError(f"no item has {self.name}={value}. {self._choices(value)}")
        return [self.code_of[_folded(value)] for value in values]

    def _choices(self, wrong: str) -> str:
        counted = pa.Table.from_struct_array(pc.value_counts(self._texts)).sort_by([("counts", "descending")])
        values = counted["values"].to_pylist()
        if len(values) <= CHOICES_SHOWN:
            return f"Its values are: {', '.join(values) or 'none'}"
        shown = dict.fromkeys(difflib.get_close_matches(wrong, values[:10_000]) + values[:CHOICES_SHOWN])
        return f"Among its {len(values):,} values are: {', '.join(shown)}"


class Attributes:
    def __init__(self, catalog: Catalog) -> None:
        self.num_items = catalog.index.size
        self.columns = catalog.read_attributes()
        self.values_of = cache(self._values_of)

    def matching(self, column: str, wanted: str | Iterable[str]) -> Array:
        """(n_items,) whether each item has any of the wanted values."""
        values = self.values_of(self._name(column))
        matches = np.zeros(self.num_items, bool)
        matches[values.items[np.isin(values.codes, values.codes_of(wanted))]] = True
        return matches

    def numbers(self, column: str) -> Array:
        """(n_items,) the column as factors. An empty cell gives 1."""
        name = self._name(column)
        cells = self.columns[name][: self.num_items].fill_null("1")
        wrong = cells.filter(pc.invert(pc.match_substring_regex(cells, _NUMBER)))
        if len(wrong):
            raise ItemcfError(f"--boost needs numbers of 0 or more, but the column {name} holds {wrong[0].as_py()!r}")
        return pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy().clip(max=1e15).astype(np.float32)

    def _name(self, given: str) -> str:
        by_lower_case = {name.lower(): name for name in self.columns}
        if given.lower() not in by_lower_case:
            choices = ", ".join(self.columns) or "none"
            raise ItemcfError(f"the catalogue has no column {given!r}. Beside the id and the title it has: {choices}")
        return by_lower_case[given.lower()]

    def _values_of(self, column: str) -> ColumnValues:
        name = self._name(column)
        return ColumnValues(name, self.columns[name], self.num_items)


def item_rules(attributes: Attributes, settings: FilterSettings) -> ItemRules:
    is_allowed = np.ones(attributes.num_items, bool)
    for column, values in map(split_condition, settings.only):
        is_allowed &= attributes.matching(column, values)
    for column, values in map(split_condition, settings.exclude):
        is_allowed &= ~attributes.matching(column, values)

    items = [np.empty(0, np.uint32)]
    groups = [np.empty(0, np.uint32)]
    limits: list[int] = []
    for column, limit in map(split_condition, settings.max_per):
        column_values = attributes.values_of(column)
        items.append(column_values.items)
        groups.append(column_values.codes + np.uint32(len(limits)))
        limits += [min(int(limit), attributes.num_items)] * len(column_values.code_of)
    group_indptr, by_item = group(np.concatenate(items), attributes.num_items)

    return ItemRules(
        closed_items=np.flatnonzero(~is_allowed).astype(np.uint32),
        boosts=attributes.numbers(settings.boost) if settings.boost else np.empty(0, np.float32),
        group_indptr=group_indptr if limits else group_indptr[:0],
        groups=np.concatenate(groups)[by_item],
        limits=np.array(limits, np.int32),
    )
