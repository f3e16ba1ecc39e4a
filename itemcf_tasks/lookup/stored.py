"""The published lists. A row group of their Parquet files is decoded when it is first needed, and then kept."""

from bisect import bisect_right
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_tasks.artifacts.recommendations import Recommendations
from itemcf_tasks.lookup.answers import Recommendation
from itemcf_tasks.lookup.cells import NOT_FOUND, IdFinder, cells_of
from itemcf_tasks.lookup.items import Items
from itemcf_tasks.lookup.users import Place
from itemcf_tasks.store import files


class RowGroup:
    def __init__(self, table: pa.Table, items: Items) -> None:
        self._items = items
        starts = np.flatnonzero(table["rank"].to_numpy() == 1)
        self._users = IdFinder(table["user"].combine_chunks().take(starts))
        self._starts = np.append(starts, len(table)).data
        numbers = items.numbers_of_column(pa.concat_arrays(table["item"].chunks + table["because"].chunks))
        self._numbers = numbers[: len(table)].data
        self._reasons = numbers[len(table) :].data
        self._score_at = cells_of(table["score"].combine_chunks())
        self._source_at = cells_of(table["source"].combine_chunks().dictionary_encode())
        has_events = "because_event" in table.column_names
        self._event_at = cells_of(table["because_event"].combine_chunks()) if has_events else lambda row: None

    def list_of(self, user: str, count: int | None) -> list[Recommendation]:
        position = self._users.position(user)
        if position == NOT_FOUND:
            return []
        rows = range(self._starts[position], self._starts[position + 1])
        found = []
        for rank, row in enumerate(rows[:count], 1):
            number = self._numbers[row]
            reason = self._reasons[row]
            found.append(
                Recommendation(
                    item=self._items.id_at(number),
                    title=self._items.title_at(number),
                    score=self._score_at(row),
                    rank=rank,
                    because=None if reason == NOT_FOUND else self._items.id_at(reason),
                    source=self._source_at(row),
                    because_event=self._event_at(row),
                )
            )
        return found


class StoredLists:
    def __init__(self, lists: Recommendations, items: Items, kept_groups: int | None) -> None:
        self._lists = lists
        self._items = items
        self._first_users = [(users.block, users.start) for users in lists.slices]
        self._row_group = lru_cache(kept_groups)(self._read_row_group)

    def preload(self) -> None:
        for part, users in enumerate(self._lists.slices):
            for number, _ in enumerate(range(users.start, users.stop, self._lists.users_per_row_group)):
                self._row_group(part, number)

    def list_of(self, user: Place, count: int | None) -> list[Recommendation]:
        part = bisect_right(self._first_users, (user.block, user.row)) - 1
        number = (user.row - self._lists.slices[part].start) // self._lists.users_per_row_group
        return self._row_group(part, number).list_of(user.id, count)

    def _read_row_group(self, part: int, number: int) -> RowGroup:
        with files.open_file(self._lists.parts[part]) as file:
            return RowGroup(pq.ParquetFile(file).read_row_group(number, use_threads=False), self._items)
