"""Turns histories into recommendations. The last job and the look-ups both score through this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise, product
from threading import Lock

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.kernels import scoring
from itemcf_tasks.kernels.best import floor_key, sift_buffer
from itemcf_tasks.kernels.product import Terms, new_workspace
from itemcf_tasks.kernels.scoring import Neighbours, Pairs, Recommended
from itemcf_tasks.kernels.sparse import Csr, copy_runs, group, offsets

PRIOR_ITEMS = 100
_SOURCES = pa.array(["similar", "trending"])
_FIRST = Lock()  # cached_property has none of its own from Python 3.12 on


@dataclass(frozen=True)
class Scorer:
    files: dict[str, list[str]]  # partialMultiply's and itemFiltering's, and the item index
    count: int
    is_mean: bool
    prior: float
    allow_seen: bool
    read: Callable[[str], Block] = blocks.read

    @cached_property
    def item_ids(self) -> pa.Array:
        return self.read(self.files["index"][0])["ids"]

    @cached_property
    def _allowed(self) -> Array:
        is_limited = "allowed" in self.files or "listed" in self.files
        allowed = np.full(len(self.item_ids), scoring.CLOSED if is_limited else scoring.OPEN, np.uint8)
        for block in map(self.read, self.files.get("allowed", [])):
            allowed[block["items"]] = scoring.OPEN
        return allowed

    @cached_property
    def _trending(self) -> Array:
        items = self.read(self.files["trending"][0])["items"]
        return items[self._allowed[items] == scoring.OPEN] if "allowed" in self.files else items

    @cached_property
    def prior_row(self) -> tuple[Array, Array]:
        """The most trending items, and what each adds to its score for every user."""
        trending, count = self.read(self.files["trending"][0]), PRIOR_ITEMS if self.prior else 0
        return trending["items"][:count], trending["shares"][:count] * np.float32(self.prior)

    def neighbours_for_many(self, items: Array) -> Neighbours:
        """Where they are most of the matrix, the threads gather the whole of it, once and together."""
        indptr = self.read(self.files["directory"][0])["indptr"]
        if np.diff(indptr)[items].sum() <= indptr[-1] / 2:
            return self.neighbours(items)
        with _FIRST:
            whole, copies = self._whole
        for waits, (lock, copy) in product((False, True), copies):
            if lock.acquire(waits):
                try:
                    copy()
                finally:
                    lock.release()
        return whole

    @cached_property
    def _whole(self) -> tuple[Neighbours, list[tuple[Lock, Callable[[], None]]]]:
        whole, copies = self._room_for(np.arange(len(self.item_ids), dtype=np.uint32))
        return whole, [(Lock(), cache(copy)) for copy in copies]

    def neighbours(self, items: Array) -> Neighbours:
        """The similarity rows of these items, which are distinct and in order."""
        found, copies = self._room_for(items)
        for copy in copies:
            copy()
        return found

    def _room_for(self, items: Array) -> tuple[Neighbours, list[Callable[[], None]]]:
        """The rows' arrays, and for each stripe a function that fills in its part."""
        directory = self.read(self.files["directory"][0])
        starts = directory["indptr"][items]
        lengths = directory["indptr"][items + 1] - starts
        indptr = offsets(np.append(lengths, len(self.prior_row[0])))
        matrix = Csr(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32))
        matrix.columns[indptr[-2] :], matrix.values[indptr[-2] :] = self.prior_row
        magnitudes = np.empty(indptr[-1] if self.is_mean else 0, np.float32)  # the mean rule has no prior
        read, paths, is_mean = self.read, self.files["rows"], self.is_mean  # through `self`, `_whole` would be a cycle

        def copy(stripe: int, low: int, high: int) -> None:
            block, base = read(paths[stripe]), directory["indptr"][directory["bounds"][stripe]]
            for name, target in (("columns", matrix.columns), ("values", matrix.values)):
                copy_runs(block[name], starts[low:high] - base, lengths[low:high], target, indptr[low:high])
            if is_mean:
                np.abs(matrix.values[indptr[low] : indptr[high]], out=magnitudes[indptr[low] : indptr[high]])

        row_of = np.zeros(len(self.item_ids), np.uint32)
        row_of[items] = np.arange(len(items))
        spans = enumerate(pairwise(np.searchsorted(items, np.asarray(directory["bounds"])).tolist()))
        copies: list[Callable[[], None]] = [partial(copy, k, low, high) for k, (low, high) in spans if low < high]
        return Neighbours(row_of, matrix, magnitudes, np.ones_like(magnitudes)), copies

    def pairs(self, role: str, users: pa.Array) -> Pairs:
        """These users' items in the `excluded` or the `listed` pairs."""
        rows, items = [np.empty(0, np.uint32)], [np.empty(0, np.uint32)]
        if role in self.files and len(users):
            hashes = ids.hashes(users)
            least, most = hashes.min(), hashes.max()
            for block in map(self.read, self.files[role]):
                low, high = np.searchsorted(block["hashes"], least), np.searchsorted(block["hashes"], most, "right")
                found = ids.find(block["user_ids"][low:high], users)
                rows.append(found[found >= 0].astype(np.uint32))
                items.append(block["items"][low:high][found >= 0])
        row, item = np.concatenate(rows), np.concatenate(items)
        if role == "listed" and len(item):  # once each, and in the order in which they fill a short list
            places = np.arange(len(self.item_ids)) + len(self._trending)
            places[self._trending] = np.arange(len(self._trending))
            _, first = np.unique(row.astype(np.int64) << 32 | places[item], return_index=True)
            row, item = row[first], item[first]
        indptr, order = group(row, len(users))
        return Pairs(indptr, item[order])

    def recommender(
        self, history: Csr, users: pa.Array, neighbours: Neighbours
    ) -> Callable[[int, int], tuple[pa.Table, Array]]:
        """A function that gives the recommendations of a range of these users, and their items' numbers."""
        width = len(self.item_ids)
        count = min(self.count, width)
        excluded, listed, work = self.pairs("excluded", users), self.pairs("listed", users), new_workspace(width)
        most = int(history.indptr[-1] - history.indptr[0]) + len(users)
        scratch = scoring.Scratch(
            state=self._allowed.copy(),
            places=np.empty(width, np.uint32),
            terms=Terms(np.zeros(most, np.int64), np.zeros(most, np.int64), np.empty(most)),
            units=np.ones(most if self.is_mean else 0),
            largest=np.empty(count),
            keys=sift_buffer(count),
        )
        is_filtered = bool({"excluded", "listed", "allowed"} & self.files.keys())
        fixed = (count, floor_key(float("-inf")), self.is_mean, self.allow_seen, is_filtered, "listed" in self.files)

        def recommend(start: int, stop: int) -> tuple[pa.Table, Array]:
            rows, size = slice(start, stop + 1), (stop - start) * count
            pairs = (Pairs(excluded.indptr[rows], excluded.items), Pairs(listed.indptr[rows], listed.items))
            rules = scoring.Rules(*fixed, *pairs, self._allowed, self._trending)
            arrays = (np.empty(size, np.uint32), np.empty(size, np.float32), np.empty(size, np.int32))
            out = Recommended(np.empty(stop - start + 1, np.int64), *arrays)
            scoring.recommend(history._replace(indptr=history.indptr[rows]), neighbours, rules, work, scratch, out)
            return self._table(users[start:stop], out), out.items[: out.indptr[-1]]

        return recommend

    def _table(self, users: pa.Array, out: Recommended) -> pa.Table:
        items, scores, because = (array[: out.indptr[-1]] for array in out[1:])
        rows, ranks = rows_and_ranks(out.indptr)
        is_filled = because == scoring.NO_REASON
        columns = {
            "user": users.take(rows),
            "item": self.item_ids.take(items),
            "score": scores,
            "rank": ranks,
            "because": self.item_ids.take(pa.array(because, mask=is_filled)),
            "source": _SOURCES.take(is_filled.view(np.int8)),
        }
        return pa.table(columns)


def rows_and_ranks(indptr: Array) -> tuple[Array, Array]:
    """Each entry's row, and its place in the row counted from 1."""
    lengths, starts = np.diff(indptr), (indptr[:-1] - indptr[0]).astype(np.int32)
    places = np.arange(1, indptr[-1] - indptr[0] + 1, dtype=np.int32) - np.repeat(starts, lengths)
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths), places
