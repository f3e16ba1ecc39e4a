"""Look-ups in one run."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.items import Titles
from itemcf_tasks.artifacts.opening import open_run
from itemcf_tasks.artifacts.preferences import EntryWeights
from itemcf_tasks.artifacts.users import UserBlock
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.kernels.sparse import Csr
from itemcf_tasks.lookup.answers import Contribution, Id, Item, Neighbour, Recommendation, Seen
from itemcf_tasks.lookup.search import TitleSearch
from itemcf_tasks.moments import from_micros
from itemcf_tasks.ranking.ranker import Ranker
from itemcf_tasks.ranking.rows import RowReader
from itemcf_tasks.store import files


class Run:
    """One run, which never changes. Ids may be given as integers or as text."""

    def __init__(self, folder: str) -> None:
        self.output = open_run(folder)
        self.published = self.output.artifact
        self._model = self.published.lists.model
        self._ranker = Ranker(self._model, keep_open=True)
        self._item_ids = self._ranker.item_ids
        self._similarities = RowReader(self.published.similarities, keep_open=True)
        # A local block is only mapped, and so costs nothing to keep.
        self._read_block = lru_cache(1024 if files.is_local(folder) else 16)(self._model.preferences.read_block)

    def recommend(self, user: Id, count: int | None = None) -> list[Recommendation]:
        """The user's published list. An unknown user gets trending items, if the run fills lists and serves all."""
        _check_count(count)
        block, row = self._find_user(user)
        if row < 0:
            serves_everyone = self._model.preferences.listed_users_found is None
            return self._compute(np.empty(0, np.uint32), user, count) if serves_everyone else []
        lists = self.published.lists
        [(part, users)] = [
            (part, users)
            for part, users in zip(lists.parts, lists.slices, strict=True)
            if users.block == block and users.start <= row < users.stop
        ]
        row_group = (row - users.start) // lists.users_per_row_group
        with files.open_file(part) as file:
            table = pq.ParquetFile(file).read_row_group(row_group, use_threads=False)
        own_rows = table.filter(pc.equal(table["user"], _as_id(user, table["user"].type)))
        return self._recommendations(own_rows[:count])

    def for_basket(self, items: Iterable[Id], count: int | None = None) -> list[Recommendation]:
        """For a visitor who has just these items. Unknown items are ignored."""
        _check_count(count)
        if isinstance(items, str):
            raise ItemcfError(f"a basket is a list of items, such as [{items!r}]")
        numbers = {self._find_item(item) for item in items} - {-1}
        return self._compute(np.array(sorted(numbers), np.uint32), "", count)

    def similar(self, item: Id, count: int | None = None) -> list[Neighbour]:
        _check_count(count)
        number = self._find_item(item)
        if number < 0:
            return []
        row = self._similarities.rows(np.array([number]))
        neighbours = zip(self._items(row.columns[:count]), row.values.tolist(), strict=False)
        return [Neighbour(found.item, found.title, score, rank) for rank, (found, score) in enumerate(neighbours, 1)]

    def history(self, user: Id) -> list[Seen]:
        """The user's items, the newest or strongest first."""
        block, weights, entries = self._vector(user)
        seen = [
            Seen(
                item=found.item,
                title=found.title,
                value=float(block.values[entry]),
                weight=float(weights.weights[entry]),
                time=from_micros(int(block.times[entry])) if len(block.times) else None,
            )
            for entry, found in zip(entries, self._items(block.items[entries]), strict=True)
        ]
        return sorted(seen, key=lambda entry: (entry.time or 0, entry.value), reverse=True)

    def explain(self, user: Id, item: Id) -> list[Contribution]:
        """What each of the user's items adds to the item's score, the largest first."""
        block, weights, entries = self._vector(user)
        entries = entries[weights.weights[entries] != 0]
        item_weights = self._ranker.item_weights(block.items[entries])
        number = self._find_item(item)
        parts = []
        for entry, seen in zip(entries, self._items(block.items[entries]), strict=True):
            similarity = _value_at(item_weights.matrix, item_weights.row_of[block.items[entry]], number)
            if similarity is not None:
                weight = float(weights.weights[entry])
                parts.append(Contribution(seen.item, seen.title, weight, similarity, share=weight * similarity))
        prior = _value_at(item_weights.matrix, row=len(item_weights.matrix.indptr) - 2, column=number)
        if prior is not None:
            parts.append(Contribution(item=None, title=None, weight=1.0, similarity=prior, share=prior))
        if item_weights.takes_mean:
            if len(parts) < 2:  # The mean rule scores no such item.
                return []
            divisor = sum(abs(part.similarity) for part in parts) or 1
            parts = [replace(part, share=part.share / divisor) for part in parts]
        return sorted(parts, key=lambda part: -part.share)

    def item(self, item: Id) -> Item | None:
        number = self._find_item(item)
        return self._items(np.array([number]))[0] if number >= 0 else None

    def has_user(self, user: Id) -> bool:
        _, row = self._find_user(user)
        return row >= 0

    def some_users(self, count: int = 10) -> list[Id]:
        block, _ = self._read_block(0)
        return list(block.ids[:count].to_pylist())

    def search(self, text: str, count: int = 50) -> list[Item]:
        """The item with this id, and then those whose titles hold all of these words, the best match first."""
        numbers = self._title_search.find(text)[:count].tolist()
        by_id = self._find_item(text)
        if by_id < 0:
            by_id = self._find_item(text.strip())
        if by_id >= 0:
            numbers = list(dict.fromkeys([by_id, *numbers]))[:count]
        return self._items(np.array(numbers, np.int64))

    @cached_property
    def _title_search(self) -> TitleSearch:
        return TitleSearch(self._titles)

    @cached_property
    def _titles(self) -> pa.Array:
        if self.published.titles:
            return Titles.read(self.published.titles).titles
        return pa.nulls(len(self._item_ids), pa.string())

    def _items(self, numbers: Array) -> list[Item]:
        return list(map(Item, self._item_ids.take(numbers).to_pylist(), self._titles.take(numbers).to_pylist()))

    def _find_item(self, item: Id) -> int:
        return _position(item, self._item_ids)

    def _find_user(self, user: Id) -> tuple[int, int]:
        """The user's block, and the row in it or -1."""
        number = int(ids.block_of(ids.hashes(_as_text(user)), len(self._model.preferences.blocks))[0])
        block, _ = self._read_block(number)
        return number, _position(user, block.ids)

    def _vector(self, user: Id) -> tuple[UserBlock, EntryWeights, Array]:
        """The user's block, its weights, and the user's entries in both."""
        number, row = self._find_user(user)
        block, weights = self._read_block(number)
        entries = np.arange(block.indptr[row], block.indptr[row + 1]) if row >= 0 else np.arange(0)
        return block, weights, entries

    def _compute(self, items: Array, user: Id, count: int | None) -> list[Recommendation]:
        # A basket has no ratings to take a mean of, and belongs to nobody on a list of allowed pairs.
        model = self._model
        changes = {
            "preferences": model.preferences.model_copy(update={"takes_mean": False}),
            "filters": model.filters and model.filters.model_copy(update={"listed_pairs": None}),
            "count": count or model.count,
        }
        ranker = Ranker(model.model_copy(update=changes))
        weights = np.ones(len(items), np.float32)
        block = UserBlock(_as_text(user), np.array([0, len(items)]), items, weights, times=np.empty(0, np.int64))
        [(users, lists)] = ranker.rank(block, EntryWeights(weights), ranker.item_weights(items), range(1), batch_size=1)
        return self._recommendations(ranker.as_table(block, users, lists)[:count])

    def _recommendations(self, table: pa.Table) -> list[Recommendation]:
        rows = table.drop_columns("user").to_pylist()
        if not self.published.titles or not rows:
            return [Recommendation(title=None, **row) for row in rows]
        numbers = pc.indices_nonzero(pc.is_in(self._item_ids, value_set=table["item"].combine_chunks()))
        titles = {found.item: found.title for found in self._items(numbers.to_numpy())}
        return [Recommendation(title=titles[row["item"]], **row) for row in rows]


def _value_at(matrix: Csr, row: int, column: int) -> float | None:
    entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
    found = matrix.values[entries][matrix.columns[entries].astype(np.int64) == column]
    return float(found[0]) if len(found) else None


def _check_count(count: int | None) -> None:
    if count is not None and count < 0:
        raise ItemcfError(f"count cannot be {count}")


def _as_text(given: Id) -> pa.Array:
    return ids.canonical(pa.array([str(given)]))


def _as_id(given: Id, kind: pa.DataType) -> pa.Scalar | None:
    """The id as a column of this type would hold it, or None if it cannot."""
    found = _as_text(given) if kind == pa.string() else ids.narrow(_as_text(given))
    return found[0] if found.type == kind else None


def _position(given: Id, among: pa.Array) -> int:
    wanted = _as_id(given, among.type)
    return -1 if wanted is None else int(pc.index(among, wanted).as_py())
