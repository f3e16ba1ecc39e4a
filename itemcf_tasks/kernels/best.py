"""Keeping the best few of many scores.

A key packs a float32 score and an item number into 64 bits, so that one comparison ranks by score and
breaks a tie towards the lower number.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from itemcf_tasks.kernels.compile import Array, Out, helper, kernel
from itemcf_tasks.kernels.sparse import Csr, offsets

RUN = 32


@helper
def pack(score: np.float32, item: int) -> np.uint64:
    bits = np.float32(score + np.float32(0)).view(np.int32)  # adding 0 turns -0.0 into 0.0
    ordered = np.uint32(bits ^ ((bits >> 31) | -0x80000000))
    return (np.uint64(ordered) << np.uint64(32)) | np.uint64(0xFFFFFFFF - item)


@helper
def score_of(key: np.uint64) -> np.float32:
    ordered = np.int32(key >> np.uint64(32))
    return np.int32(ordered ^ ((~ordered >> 31) | -0x80000000)).view(np.float32)


@helper
def item_of(key: np.uint64) -> np.uint32:
    return np.uint32(~key)


@kernel
def _key(score: np.float32, item: int) -> np.uint64:
    return pack(score, item)


def floor_key(threshold: float | None) -> np.uint64:
    """The key that a score must beat to be positive, or to be at or above a threshold."""
    if threshold is None:
        return np.uint64(_key(np.float32(0), 0))
    largest = float(np.finfo(np.float32).max)
    return np.uint64(int(_key(np.float32(np.clip(threshold, -largest, largest)), 0xFFFFFFFF)) - 1)


@helper
def select(keys: Out, size: int, count: int) -> np.uint64:
    """Move the largest `count` of the first `size` keys to the front, and return the smallest of those."""
    low, high = 0, size
    while True:
        a, b, c = keys[low], keys[(low + high) >> 1], keys[high - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        above = _partition(keys, low, high, pivot)
        if above >= count:
            high = above
            continue
        low = _partition(keys, above, high, pivot - np.uint64(1)) if pivot else high  # the pivot's equals
        if low >= count:
            return pivot


@helper
def _partition(keys: Out, low: int, high: int, pivot: np.uint64) -> int:
    """Without a branch, since a comparison with the pivot cannot be predicted."""
    front = np.uint64(low)
    for p in range(np.uint64(low), np.uint64(high)):
        key = keys[p]
        keys[p] = keys[front]
        keys[front] = key
        front += np.uint64(key > pivot)
    return np.int64(front)  # type: ignore[return-value]


@helper
def _safe_cut(bits: Array, count: int) -> np.uint64:
    """A key that `count` scores beat, and not many more. Counting vectorises, so bisecting by it beats selecting."""
    top = np.int32(0)  # positive floats order as their bits do
    for k in range(len(bits)):
        top = bits[k] if bits[k] > top else top
    low, high, safe = max(int(top) - (8 << 23), 1), int(top), 0  # eight binary orders of magnitude
    for _ in range(10):
        middle, above = np.int32(low + (high - low) // 2), np.int32(0)
        for k in range(len(bits)):
            above = np.int32(above + np.int32(bits[k] >= middle))
        if above < count:
            high = int(middle)
            continue
        low = safe = int(middle)
        if above <= count + 4 + count // 8:
            break
    return (np.uint64(safe + 0x80000000) << np.uint64(32)) - np.uint64(1) if safe > 0 else np.uint64(0)


@helper
def sift(
    items: Array, scores: Array, found: int, first_item: int, keys: Out, size: int, cut: np.uint64, count: int
) -> tuple[int, np.uint64]:
    """Add candidates to the `size` keys held, and leave the best `count`. Returns the new size and cut."""
    if size < count < found - RUN // 2:
        cut = max(cut, _safe_cut(scores[:found].view(np.int32), count))
    cut_score = score_of(cut)
    for start in range(0, found, RUN):
        stop = min(start + RUN, found)
        if stop - start == RUN:
            hits = False
            for k in range(RUN):  # vectorised; most runs of a long row hold nothing
                hits |= scores[np.uint64(start + k)] >= cut_score
            if not hits:
                continue
        for p in range(np.uint64(start), np.uint64(stop)):
            key = pack(scores[p], first_item + items[p])
            keys[np.uint64(size)] = key
            size += int(key > cut)
        if size >= 2 * count + RUN:
            size, cut = count, select(keys, size, count)
            cut_score = score_of(cut)
    if size > count:
        size, cut = count, select(keys, size, count)
    return size, cut


def sift_buffer(count: int) -> Array:
    return np.empty(2 * count + 2 * RUN + 1, np.uint64)


@helper
def sort_descending(keys: Out, size: int) -> None:
    """Shell sort, as lists are short."""
    gap = 1
    while 3 * gap + 1 < size // 3:
        gap = 3 * gap + 1
    while gap:
        for p in range(gap, size):
            key, at = keys[p], p
            while at >= gap and keys[at - gap] < key:
                keys[at] = keys[at - gap]
                at -= gap
            keys[at] = key
        gap //= 3


class Lists(NamedTuple):
    """The best keys so far of many items."""

    keys: Array  # a row an item; wider than `count` where keys are pushed one at a time
    sizes: Array
    cuts: Array
    best: int


OutLists: TypeAlias = Lists


def new_lists(rows: int, count: int, floor: np.uint64, width: int | None = None) -> Lists:
    return Lists(np.empty((rows, width or count), np.uint64), np.zeros(rows, np.int64), np.full(rows, floor), count)


@helper
def offer(lists: OutLists, row: int, items: Array, scores: Array, found: int, first_item: int, keys: Out) -> None:
    """Offer many candidates to one list."""
    held = lists.keys[row]
    for k in range(lists.sizes[row]):
        keys[k] = held[k]
    size, cut = sift(items, scores, found, first_item, keys, lists.sizes[row], lists.cuts[row], lists.best)
    for k in range(size):
        held[k] = keys[k]
    lists.sizes[row], lists.cuts[row] = size, cut


@helper
def push(lists: OutLists, row: int, key: np.uint64) -> None:
    """Add one key that beats the list's cut."""
    size = lists.sizes[row] + 1
    lists.keys[row, size - 1] = key
    if size == lists.keys.shape[1]:
        size, lists.cuts[row] = lists.best, select(lists.keys[row], size, lists.best)
    lists.sizes[row] = size


@kernel
def offer_rows(lists: OutLists, indptr: Array, items: Out, scores: Out, keys: Out) -> None:
    for row in range(len(indptr) - 1):
        start = indptr[row]
        offer(lists, row, items[start:], scores[start:], indptr[row + 1] - start, 0, keys)


def ranked(lists: Lists) -> Csr:
    """Each list's best, best first."""
    width = int(lists.sizes.max(initial=0))
    _pad(lists, width)
    lists.keys[:, :width].sort(axis=1)  # NumPy's vectorised sort is several times faster than a compiled loop
    indptr = offsets(np.minimum(lists.sizes, lists.best))
    matrix = Csr(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32))
    _unpack(lists.keys, width, indptr, matrix.columns, matrix.values)
    return matrix


@kernel
def _pad(lists: OutLists, width: int) -> None:
    for row in range(len(lists.sizes)):
        for k in range(lists.sizes[row], width):
            lists.keys[row, k] = 0


@kernel
def _unpack(keys: Array, width: int, indptr: Array, items: Out, scores: Out) -> None:
    for row in range(len(indptr) - 1):
        for k in range(indptr[row + 1] - indptr[row]):
            key, at = keys[row, np.uint64(width - 1 - k)], np.uint64(indptr[row] + k)
            items[at], scores[at] = item_of(key), score_of(key)


def keep_largest(indptr: Array, keys: Array, count: int) -> Array:
    """A mask of each row's `count` largest keys, with all their ties."""
    keep = np.ones(len(keys), np.bool_)
    _keep_largest(indptr, keys, min(count, len(keys)), np.empty(np.diff(indptr).max(initial=0), np.uint64), keep)
    return keep


@kernel
def _keep_largest(indptr: Array, keys: Array, count: int, scratch: Out, keep: Out) -> None:
    for row in range(len(indptr) - 1):
        start, size = indptr[row], indptr[row + 1] - indptr[row]
        if size > count:
            for k in range(size):
                scratch[k] = keys[start + k]
            cut = select(scratch, size, count)
            for k in range(size):
                keep[start + k] = keys[start + k] >= cut
