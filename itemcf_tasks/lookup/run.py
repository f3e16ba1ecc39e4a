"""Look-ups in a store: the Python API behind `itemcf recommend`, `itemcf similar` and the explorer."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import lru_cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from itemcf_tasks import ids
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.kernels.sparse import Csr
from itemcf_tasks.moments import from_micros
from itemcf_tasks.ranking.scorer import Scorer
from itemcf_tasks.settings.config import absolute
from itemcf_tasks.store import files, layout, ledger, outputs

Id = int | str


@dataclass(frozen=True)
class Item:
    item: Id
    title: str | None


@dataclass(frozen=True)
class Neighbour(Item):
    score: float
    rank: int


@dataclass(frozen=True)
class Recommendation(Neighbour):
    because: Id | None  # the user's item that contributed most
    source: Literal["similar", "trending"]


@dataclass(frozen=True)
class Seen(Item):
    value: float
    weight: float  # in the scores
    time: datetime | None


@dataclass(frozen=True)
class Contribution:
    item: Id | None  # one of the user's, or None for the part that comes from trending
    title: str | None
    weight: float
    similarity: float
    share: float  # the shares add up to the score


class Run:
    """One run, which never changes. Ids may be given as integers or as text."""

    def __init__(self, folder: str) -> None:
        self.manifest = outputs.published(folder)
        self._files, facts = self.manifest.files, self.manifest.facts
        self._settings = facts["settings"]
        self._read = lru_cache(1024 if files.is_local(folder) else 16)(blocks.read)  # a local block is only mapped
        count, allow_seen = self._settings["num_recommendations"], self._settings["allow_seen"]
        self._scorer = Scorer(self._files, count, facts["is_mean"], facts["prior"], allow_seen, self._read)

    def recommend(self, user: Id, count: int | None = None) -> list[Recommendation]:
        """The user's published list. An unknown user gets trending items, if the run fills lists and serves all."""
        number, row = self._find_user(user)
        if row < 0:
            is_excluded = self._settings["users_file"] or self._settings["user_item_file"]
            return [] if is_excluded else self._score(np.empty(0, np.uint32), user, count)
        slices = enumerate(self.manifest.facts["slices"])
        part, start = next((k, start) for k, (b, _, start, stop) in slices if b == number and start <= row < stop)
        with files.open_file(self._files["recommendations"][part]) as file:
            group = pq.ParquetFile(file).read_row_group(
                (row - start) // self.manifest.facts["batch"], use_threads=False
            )
        own = group.filter(pc.equal(group["user"], _as_id(user, group["user"].type)))
        return self._recommendations(own[: _checked(count)])

    def for_basket(self, items: Iterable[Id], count: int | None = None) -> list[Recommendation]:
        """For a visitor who has just these items. Unknown items are passed over."""
        if isinstance(items, str):
            raise ItemcfError(f"a basket is a list of items, such as [{items!r}]")
        numbers = {self._find_item(item) for item in items} - {-1}
        return self._score(np.array(sorted(numbers), np.uint32), "", count)

    def similar(self, item: Id, count: int | None = None) -> list[Neighbour]:
        if (number := self._find_item(item)) < 0:
            return []
        indptr, neighbours, scores = self._scorer.neighbours(np.array([number], np.uint32)).matrix
        pairs = zip(self._items(neighbours[: indptr[1]][: _checked(count)]), scores.tolist(), strict=False)
        return [Neighbour(found.item, found.title, score, rank) for rank, (found, score) in enumerate(pairs, 1)]

    def history(self, user: Id) -> list[Seen]:
        """The user's items, the newest or strongest first."""
        block, entries = self._vector(user)
        numbers, values, weights = (block[name][entries] for name in ("items", "values", "weights"))
        moments = block["times"][entries].tolist()
        seen = [
            Seen(
                found.item,
                found.title,
                float(values[k]),
                float(weights[k]),
                from_micros(moments[k]) if moments else None,
            )
            for k, found in enumerate(self._items(numbers))
        ]
        return sorted(seen, key=lambda entry: (entry.time or 0, entry.value), reverse=True)

    def explain(self, user: Id, item: Id) -> list[Contribution]:
        """What each of the user's items adds to the item's score, the largest first."""
        block, entries = self._vector(user)
        counts = block["weights"][entries] != 0
        numbers, weights = block["items"][entries][counts], block["weights"][entries][counts]
        indptr, neighbours, scores = self._scorer.neighbours(numbers).matrix
        found = np.flatnonzero(neighbours.astype(np.int64) == self._find_item(item))
        rows, similarities = np.searchsorted(indptr, found, "right") - 1, scores[found].tolist()
        if self._scorer.is_mean and len(found) < 2:  # the mean rule scores no such item
            return []
        total = (sum(map(abs, similarities)) or 1) if self._scorer.is_mean else 1
        sources = [(seen.item, seen.title) for seen in self._items(numbers[rows[rows < len(numbers)]])]
        parts = zip([*sources, (None, None)], np.append(weights, 1)[rows].tolist(), similarities, strict=False)
        shares = [Contribution(*source, weight, score, weight * score / total) for source, weight, score in parts]
        return sorted(shares, key=lambda part: -part.share)

    def item(self, item: Id) -> Item | None:
        number = self._find_item(item)
        return self._items(np.array([number]))[0] if number >= 0 else None

    def has_user(self, user: Id) -> bool:
        return self._find_user(user)[1] >= 0

    def some_users(self, count: int = 10) -> list[Id]:
        return list(self._read(self._files["users"][0])["ids"][:count].to_pylist())

    def search(self, text: str, count: int = 50) -> list[Item]:
        """The item with this id, and those whose titles hold all of these words, the most popular first."""
        matches = np.ones(len(self._scorer.item_ids), bool)
        for word in text.split():
            titles = self._titles
            matches &= np.asarray(pc.match_substring(titles, word, ignore_case=True).fill_null(False))
        numbers = [number for number in [self._find_item(text)] if number >= 0] + np.flatnonzero(matches)[
            :count
        ].tolist()
        return self._items(np.array(list(dict.fromkeys(numbers))[:count], np.int64))

    @property
    def _titles(self) -> pa.Array:
        if "titles" in self._files:
            return self._read(self._files["titles"][0])["titles"]
        return pa.nulls(len(self._scorer.item_ids), pa.string())

    def _items(self, numbers: np.ndarray) -> list[Item]:
        titles = self._titles.take(numbers).to_pylist() if "titles" in self._files else [None] * len(numbers)
        return list(map(Item, self._scorer.item_ids.take(numbers).to_pylist(), titles))

    def _find_item(self, item: Id) -> int:
        return _position(item, self._scorer.item_ids)

    def _find_user(self, user: Id) -> tuple[int, int]:
        number = int(ids.block_of(ids.hashes(_as_text(user)), len(self._files["users"]))[0])
        return number, _position(user, self._read(self._files["users"][number])["ids"])

    def _vector(self, user: Id) -> tuple[Block, slice]:
        number, row = self._find_user(user)
        block = self._read(self._files["users"][number]) | self._read(self._files["weights"][number])
        return block, slice(*block["indptr"][row : row + 2]) if row >= 0 else slice(0)

    def _score(self, numbers: np.ndarray, user: Id, count: int | None) -> list[Recommendation]:
        # A basket has no ratings to take a mean of, and belongs to nobody on a list of allowed pairs.
        found = {role: paths for role, paths in self._files.items() if role != "listed"}
        scorer = replace(self._scorer, files=found, is_mean=False, count=max(count or self._scorer.count, 1))
        history = Csr(np.array([0, len(numbers)]), numbers, np.ones(len(numbers), np.float32))
        table, _ = scorer.recommender(history, _as_text(user), scorer.neighbours(numbers))(0, 1)
        return self._recommendations(table[: _checked(count)])

    def _recommendations(self, table: pa.Table) -> list[Recommendation]:
        rows = table.drop_columns("user").to_pylist()
        if "titles" not in self._files or not rows:
            return [Recommendation(title=None, **row) for row in rows]
        numbers = pc.indices_nonzero(pc.is_in(self._scorer.item_ids, value_set=table["item"].combine_chunks()))
        titles = {found.item: found.title for found in self._items(numbers.to_numpy())}
        return [Recommendation(title=titles[row["item"]], **row) for row in rows]


def _checked(count: int | None) -> int | None:
    if count is not None and count < 0:
        raise ItemcfError(f"count cannot be {count}")
    return count


def _as_text(given: Id) -> pa.Array:
    return ids.canonical(pa.array([str(given)]))


def _as_id(given: Id, kind: pa.DataType) -> pa.Scalar | None:
    found = _as_text(given) if kind == pa.string() else ids.narrow(_as_text(given))
    return found[0] if found.type == kind else None


def _position(given: Id, among: pa.Array) -> int:
    wanted = _as_id(given, among.type)
    return -1 if wanted is None else int(pc.index(among, wanted).as_py())


class Store:
    """Answers from whichever run is served at the time of the call."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = absolute(os.fspath(path))
        layout.check(self.path)
        self._open = lru_cache(4)(Run)

    def run(self, as_of: date | None = None, run_id: str | None = None) -> Run:
        """The served run, or that of a date or an id. Keep it for several answers from the same run."""
        return self._open(f"{self.path}/{ledger.choose(self.path, as_of, run_id).folder}")

    def recommend(self, user: Id, count: int | None = None) -> list[Recommendation]:
        return self.run().recommend(user, count)

    def similar(self, item: Id, count: int | None = None) -> list[Neighbour]:
        return self.run().similar(item, count)

    def for_basket(self, items: Iterable[Id], count: int | None = None) -> list[Recommendation]:
        return self.run().for_basket(items, count)

    def explain(self, user: Id, item: Id) -> list[Contribution]:
        return self.run().explain(user, item)
