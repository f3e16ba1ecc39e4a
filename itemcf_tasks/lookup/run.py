"""Look-ups in one run."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.opening import open_run
from itemcf_tasks.artifacts.preferences import EntryWeights
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.kernels.sparse import Csr
from itemcf_tasks.lookup.answers import Contribution, Id, Item, Neighbour, Recommendation, Seen
from itemcf_tasks.lookup.explanation import parts_of_score
from itemcf_tasks.lookup.requests import Visitor, compute_list, with_basket, with_recent
from itemcf_tasks.lookup.search import TitleSearch
from itemcf_tasks.moments import from_micros
from itemcf_tasks.ranking.attributes import Attributes
from itemcf_tasks.ranking.neighbours import allowed_neighbours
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

    def recommend(
        self,
        user: Id,
        count: int | None = None,
        *,
        recent: Iterable[Id] = (),
        exclude: Iterable[Id] = (),
        only: Mapping[str, str | Iterable[str]] | None = None,
    ) -> list[Recommendation]:
        """The user's list. An unknown user gets trending items, if the run fills lists and serves everyone.

        recent: what the user has had since the run, the oldest first. These count as their newest events.
        exclude: items to leave out.
        only: for columns of the catalogue, the values of which an item must have one.
        """
        _check_count(count)
        recent_items = self._find_items(recent, "recent")
        is_wanted = self._wanted(np.concatenate([recent_items, self._find_items(exclude, "exclude")]), only)
        block, row = self._find_user(user)
        if row >= 0 and is_wanted is None and (count or 0) <= self._model.count:
            return self._stored_list(user, block, row, count)
        serves_everyone = self._model.preferences.listed_users_found is None
        if row < 0 and (self._model.only_seen or not (serves_everyone or len(recent_items))):
            return []
        visitor = self._visitor(user)
        if len(recent_items):
            visitor = with_recent(visitor, recent_items, self._ranker)
        return self._compute(visitor, count, is_wanted)

    def _stored_list(self, user: Id, block: int, row: int, count: int | None) -> list[Recommendation]:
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

    def for_basket(
        self,
        items: Iterable[Id],
        count: int | None = None,
        *,
        exclude: Iterable[Id] = (),
        only: Mapping[str, str | Iterable[str]] | None = None,
    ) -> list[Recommendation]:
        """For a visitor who has just these items. Unknown items are ignored."""
        _check_count(count)
        visitor = with_basket(_as_text(""), np.unique(self._find_items(items, "a basket")))
        return self._compute(visitor, count, self._wanted(self._find_items(exclude, "exclude"), only))

    def similar(self, item: Id, count: int | None = None) -> list[Neighbour]:
        _check_count(count)
        number = self._find_item(item)
        if number < 0:
            return []
        indptr, columns, values = self._similarities.rows(np.array([number]))
        row = Csr(indptr[:2], columns, values)
        if not self._model.weights.is_of_format_1:  # Those runs were published with all their neighbours.
            row = allowed_neighbours(row, self._ranker.business_rules)
        neighbours = zip(self._items(row.columns[:count]), row.values.tolist(), strict=False)
        return [Neighbour(found.item, found.title, score, rank) for rank, (found, score) in enumerate(neighbours, 1)]

    def history(self, user: Id) -> list[Seen]:
        """The user's items, the newest or strongest first."""
        visitor = self._visitor(user)
        block = visitor.block
        values = block.given_values if len(block.given_values) else block.values
        events = self._ranker.event_names().take(block.types).to_pylist()
        seen = [
            Seen(
                item=found.item,
                title=found.title,
                value=float(values[entry]),
                weight=float(visitor.entries.weights[entry]),
                time=from_micros(int(block.times[entry])) if len(block.times) else None,
                event=events[entry] if events else None,
            )
            for entry, found in enumerate(self._items(block.items))
        ]
        return sorted(seen, key=lambda entry: (entry.time or 0, entry.value), reverse=True)

    def explain(self, user: Id, item: Id) -> list[Contribution]:
        """What each of the user's items adds to the item's score, the largest first."""
        number = self._find_item(item)
        if number < 0:
            return []
        contributions = []
        for part in parts_of_score(self._ranker, self._visitor(user), number):
            source = self._items(np.array([part.item]))[0] if part.item is not None else None
            contributions.append(
                Contribution(
                    item=source.item if source else None,
                    title=source.title if source else None,
                    weight=part.weight,
                    similarity=part.similarity,
                    share=part.share,
                )
            )
        return contributions

    @property
    def takes_mean(self) -> bool:
        """Whether a score is Mahout's mean, and not a sum."""
        return self._ranker.rule.takes_mean

    def attributes(self, item: Id) -> dict[str, str]:
        """The item's cells in the catalogue, other than its id and title, and without the empty ones."""
        number = self._find_item(item)
        if number < 0 or not self.published.catalog:
            return {}
        cells = {name: column[number].as_py() for name, column in self._attributes.columns.items()}
        return {name: cell for name, cell in cells.items() if cell is not None}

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
        if self.published.catalog:
            return self.published.catalog.read_titles()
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

    def _find_items(self, items: Iterable[Id], what: str) -> Array:
        """The numbers of those that are known, in the order given."""
        if isinstance(items, str):
            raise ItemcfError(f"{what} is a list of items, such as [{items!r}]")
        return np.array([number for number in map(self._find_item, items) if number >= 0], np.uint32)

    @cached_property
    def _attributes(self) -> Attributes:
        if not self.published.catalog:
            raise ItemcfError("`only` names columns of the catalogue, but this run has no catalogue")
        return Attributes(self.published.catalog)

    def _wanted(self, excluded: Array, only: Mapping[str, str | Iterable[str]] | None) -> Array | None:
        """(n_items,) whether a request allows each item, or None if it allows all."""
        if not len(excluded) and not only:
            return None
        is_wanted = np.ones(len(self._item_ids), bool)
        is_wanted[excluded] = False
        for column, values in (only or {}).items():
            is_wanted &= self._attributes.matching(column, values)
        return is_wanted

    def _visitor(self, user: Id) -> Visitor:
        number, row = self._find_user(user)
        if row < 0:
            return with_basket(_as_text(user), np.empty(0, np.uint32))
        block, weights = self._read_block(number)
        entries = slice(block.indptr[row], block.indptr[row + 1])
        own_weights = EntryWeights(weights.weights[entries], weights.own_scores[entries])
        return Visitor(block.take_users(np.array([row])), own_weights, is_stored=True)

    def _compute(self, visitor: Visitor, count: int | None, is_wanted: Array | None) -> list[Recommendation]:
        return self._recommendations(compute_list(self._ranker, visitor, count or self._model.count, is_wanted)[:count])

    def _recommendations(self, table: pa.Table) -> list[Recommendation]:
        rows = table.drop_columns("user").to_pylist()
        if not self.published.catalog or not rows:
            return [Recommendation(title=None, **row) for row in rows]
        numbers = pc.indices_nonzero(pc.is_in(self._item_ids, value_set=table["item"].combine_chunks()))
        titles = {found.item: found.title for found in self._items(numbers.to_numpy())}
        return [Recommendation(title=titles[row["item"]], **row) for row in rows]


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
