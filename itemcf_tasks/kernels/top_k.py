"""Keeping the best few of many scores, as keys (see keys.py).

The cut is a key that a candidate must beat to be worth keeping. It rises as better candidates arrive.
"""

from typing import NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.compile import helper, inlined, kernel
from itemcf_tasks.kernels.instructions import RUN, bits_at_least, lowest_bit
from itemcf_tasks.kernels.keys import floor_key, item_of, pack, score_of
from itemcf_tasks.kernels.sparse import Csr, offsets


@helper
def select(keys: Array, size: int, count: int) -> np.uint64:
    """Quickselect: move the largest `count` of the first `size` keys to the front, and return the smallest of those."""
    low = 0
    high = size
    while True:
        pivot = _median(keys[low], keys[(low + high) >> 1], keys[high - 1])
        end_of_larger = _partition(keys, low, high, pivot)
        if end_of_larger >= count:
            high = end_of_larger
            continue
        # The pivot's equals come next. Where the pivot is 0, all the keys that are left equal it.
        low = _partition(keys, end_of_larger, high, pivot - np.uint64(1)) if pivot else high
        if low >= count:
            return pivot


@helper
def _median(first: np.uint64, second: np.uint64, third: np.uint64) -> np.uint64:
    return max(min(first, second), min(max(first, second), third))


@helper
def _partition(keys: Array, low: int, high: int, pivot: np.uint64) -> int:
    """Move the keys above the pivot to the front of the range, and return where they end.

    The loop has no branch, because the processor cannot predict a comparison with the pivot.
    """
    front = np.uint64(low)
    for position in range(np.uint64(low), np.uint64(high)):
        key = keys[position]
        keys[position] = keys[front]
        keys[front] = key
        front += np.uint64(key > pivot)
    return np.int64(front)  # type: ignore[return-value]


@helper
def _first_cut(score_bits: Array, count: int) -> np.uint64:
    """A cut that at least `count` scores beat, and not many more, or 0 if none is found.

    `score_bits` holds the scores viewed as int32, which for positive floats order as the floats do. The cut is found
    by bisection, because counting the scores above a value is vectorised, and selecting is not.
    """
    largest = np.int32(0)
    for position in range(len(score_bits)):
        largest = score_bits[position] if score_bits[position] > largest else largest
    high = int(largest)
    low = max(high - (8 << 23), 1)  # 256 times smaller, as the exponent starts at bit 23
    safe = 0
    for _ in range(10):
        middle = np.int32(low + (high - low) // 2)
        above = np.int32(0)
        for position in range(len(score_bits)):
            above = np.int32(above + np.int32(score_bits[position] >= middle))
        if above < count:
            high = int(middle)
            continue
        low = safe = int(middle)
        if above <= count + 4 + count // 8:
            break
    if safe == 0:
        return np.uint64(0)
    return (np.uint64(safe + 0x80000000) << np.uint64(32)) - np.uint64(1)


@helper
def keep_best(
    items: Array, scores: Array, found: int, first_item: int, keys: Array, size: int, cut: np.uint64, count: int
) -> tuple[int, np.uint64]:
    """Add candidates to the keys held, and leave the best `count` in any order. Returns the new size and cut.

    items, scores: the first `found` are the candidates. Their numbers count from `first_item`.
    keys: a `new_key_buffer(count)`, of which the first `size` are held.
    """
    if size < count < found - RUN // 2:
        cut = max(cut, _first_cut(scores[:found].view(np.int32), count))
    cut_score = score_of(cut)
    for start in range(0, found, RUN):
        passing = _passing(scores, start, min(RUN, found - start), cut_score)
        while passing:
            position = np.uint64(start + lowest_bit(passing))
            passing = np.uint32(passing & (passing - np.uint32(1)))
            key = pack(scores[position], first_item + items[position])
            keys[np.uint64(size)] = key
            size += int(key > cut)
        if size >= 2 * count + RUN:
            cut = select(keys, size, count)
            cut_score = score_of(cut)
            size = count
    if size > count:
        cut = select(keys, size, count)
        size = count
    return size, cut


@inlined
def _passing(scores: Array, start: int, length: int, cut_score: np.float32) -> np.uint32:
    """A bit for each of `length` scores that reaches the cut."""
    if length == RUN:
        return np.uint32(bits_at_least(scores, start, cut_score))
    bits = np.uint32(0)
    for offset in range(length):
        bits = np.uint32(bits | np.uint32(scores[np.uint64(start + offset)] >= cut_score) << offset)
    return bits


def new_key_buffer(count: int) -> Array:
    return np.empty(2 * count + 2 * RUN + 1, np.uint64)


@helper
def sort_descending(keys: Array, size: int) -> None:
    """Sort the first `size` keys. Lists are short, so this is a Shell sort."""
    gap = 1
    while 3 * gap + 1 < size // 3:
        gap = 3 * gap + 1
    while gap:
        for start in range(gap, size):
            key = keys[start]
            position = start
            while position >= gap and keys[position - gap] < key:
                keys[position] = keys[position - gap]
                position -= gap
            keys[position] = key
        gap //= 3


class TopLists(NamedTuple):
    """The best keys so far of many rows."""

    keys: Array  # (n_rows, width), where the width exceeds `best` if keys are pushed one at a time
    sizes: Array  # (n_rows,) how many keys each row holds
    cuts: Array  # (n_rows,)
    best: int  # how many keys a row keeps in the end


def new_top_lists(rows: int, count: int, floor: np.uint64, width: int | None = None) -> TopLists:
    return TopLists(
        keys=np.empty((rows, width or count), np.uint64),
        sizes=np.zeros(rows, np.int64),
        cuts=np.full(rows, floor),
        best=count,
    )


@helper
def offer(lists: TopLists, row: int, items: Array, scores: Array, found: int, first_item: int, buffer: Array) -> None:
    """Offer many candidates to one list. The arguments are those of `keep_best`."""
    held = lists.keys[row]
    for position in range(lists.sizes[row]):
        buffer[position] = held[position]
    size, cut = keep_best(items, scores, found, first_item, buffer, lists.sizes[row], lists.cuts[row], lists.best)
    for position in range(size):
        held[position] = buffer[position]
    lists.sizes[row] = size
    lists.cuts[row] = cut


@helper
def push(lists: TopLists, row: int, key: np.uint64) -> None:
    """Add one key that beats the list's cut."""
    size = lists.sizes[row] + 1
    lists.keys[row, size - 1] = key
    if size == lists.keys.shape[1]:
        lists.cuts[row] = select(lists.keys[row], size, lists.best)
        size = lists.best
    lists.sizes[row] = size


def offer_rows(lists: TopLists, candidates: Csr) -> None:
    """Offer each row of a matrix of items and scores to the list of the same number."""
    _offer_rows(lists, candidates, new_key_buffer(lists.best))


@kernel(writes=["lists", "buffer"])
def _offer_rows(lists: TopLists, candidates: Csr, buffer: Array) -> None:
    indptr, items, scores = candidates
    for row in range(len(indptr) - 1):
        start = indptr[row]
        offer(lists, row, items[start:], scores[start:], indptr[row + 1] - start, 0, buffer)


def ranked(lists: TopLists) -> Csr:
    """Each list's best items and their scores, best first."""
    width = int(lists.sizes.max(initial=0))
    _pad(lists, width)
    # NumPy's vectorised sort is several times faster than a compiled loop.
    lists.keys[:, :width].sort(axis=1)
    indptr = offsets(np.minimum(lists.sizes, lists.best))
    matrix = Csr(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32))
    _unpack(lists.keys, width, matrix)
    return matrix


@kernel(writes=["lists"])
def _pad(lists: TopLists, width: int) -> None:
    for row in range(len(lists.sizes)):
        for position in range(lists.sizes[row], width):
            lists.keys[row, position] = 0


@kernel(writes=["matrix"])
def _unpack(ascending_keys: Array, width: int, matrix: Csr) -> None:
    indptr, items, scores = matrix
    for row in range(len(indptr) - 1):
        for rank in range(indptr[row + 1] - indptr[row]):
            key = ascending_keys[row, np.uint64(width - 1 - rank)]
            entry = np.uint64(indptr[row] + rank)
            items[entry] = item_of(key)
            scores[entry] = score_of(key)


def sorted_rows(matrix: Csr) -> Csr:
    """The matrix with each row's entries in order of value, the largest first."""
    longest = int(np.diff(matrix.indptr).max(initial=1))
    lists = new_top_lists(len(matrix.indptr) - 1, longest, floor_key(float("-inf")))
    offer_rows(lists, matrix)
    return ranked(lists)


def mask_of_largest(indptr: Array, keys: Array, count: int) -> Array:
    """(n_entries,) whether an entry's uint64 key is among the `count` largest of its row, or ties with one that is."""
    is_kept = np.ones(len(keys), np.bool_)
    buffer = np.empty(np.diff(indptr).max(initial=0), np.uint64)
    _mask_largest(indptr, keys, min(count, len(keys)), buffer, is_kept)
    return is_kept


@kernel(writes=["buffer", "is_kept"])
def _mask_largest(indptr: Array, keys: Array, count: int, buffer: Array, is_kept: Array) -> None:
    for row in range(len(indptr) - 1):
        start = indptr[row]
        size = indptr[row + 1] - start
        if size > count:
            for offset in range(size):
                buffer[offset] = keys[start + offset]
            cut = select(buffer, size, count)
            for offset in range(size):
                is_kept[start + offset] = keys[start + offset] >= cut
