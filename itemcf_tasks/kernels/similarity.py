"""The similarities of a stripe of items to a block of items, cut to the best as they are computed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from itemcf_tasks.kernels.best import OutLists, offer, pack, push
from itemcf_tasks.kernels.compile import BOOL, FLOAT, Array, Out, array_type, callback, helper, jitable, kernel
from itemcf_tasks.kernels.product import UNTOUCHED, OutWorkspace, Terms, add_term, collect, is_dense, multiply
from itemcf_tasks.kernels.sparse import Csr

_TILE = 1 << 17  # entries of the users' rows, which fit the cache
_BAND_SUMS = 1 << 19


class Norms(NamedTuple):
    as_item: Array
    as_neighbour: Array
    constants: Array


class Band(NamedTuple):
    """Items that are summed side by side, as heavy users are in many of them."""

    sums: Array
    cursors: Array  # each item's next term, or -1 for an item with too few to gain by it


OutBand: TypeAlias = Band


def new_band(width: int) -> Band:
    rows = min(max(_BAND_SUMS // max(width, 1), 1), 128)
    return Band(np.full((rows, width), UNTOUCHED), np.empty(rows, np.int64))


@helper
def _sum_band(indptr: Array, terms: Terms, columns: Array, values: Array, band: OutBand) -> None:
    """One tile of users at a time, so that a user's row comes from memory once for all these items."""
    rows, cursors, dense = min(len(indptr) - 1, len(band.cursors)), band.cursors, 0
    for row in range(rows):
        cursors[row] = indptr[row] if is_dense(terms, indptr[row], indptr[row + 1], band.sums.shape[1]) else -1
        dense += cursors[row] >= 0
    for tile in range(0, len(columns) + 1 if dense else 0, _TILE):
        for row in range(rows):
            k, sums = cursors[row], band.sums[row]
            while 0 <= k < indptr[row + 1] and terms.starts[k] < tile + _TILE:
                add_term(terms, k, columns, values, sums)
                k += 1
            cursors[row] = k


@functools.cache
def finisher(similarity: Callable[[float, float, float, Array], float], cached: bool) -> Any:
    """Compile the loop that turns dot products into a measure's similarities."""
    jitable(similarity)

    def finish(dots: Out, norm: float, norms: Out, constants: Array, back: bool, scores: Out) -> None:
        for k in range(len(dots)):
            score = np.float32(similarity(dots[k], norms[k] if back else norm, norm if back else norms[k], constants))
            scores[k] = score if abs(score) < np.inf else -np.inf  # NaN fails the test too

    numbers, table = array_type(np.float64), array_type(np.float64, readonly=True)
    return callback(finish, (numbers, FLOAT, numbers, table, BOOL, array_type(np.float32)), cached)


@helper
def _finish(
    finish: Any, found: int, norm: float, norms: Array, constants: Array, back: bool, work: OutWorkspace
) -> None:
    for k in range(found):  # on its own, so that many cache misses overlap and the measure's loop vectorises
        work.spare[k] = norms[work.found[k]]
    finish(work.dots[:found], norm, work.spare, constants, back, work.scores)


@kernel
def compare(
    indptr: Array,
    terms: Terms,
    first_item: int,
    user_items: Csr,
    first_column: int,
    width: int,
    norms: Norms,
    finish: Any,
    mirror: bool,
    lists: OutLists,
    column_lists: OutLists,
    work: OutWorkspace,
    band: OutBand,
    keys: Out,
    itself: Out,
) -> None:
    """Offer each item its similarities to the block's columns. An item's terms are the rows of its users.

    With `mirror`, the terms hold only the columns numbered below the item, and those are offered the item in return.
    """
    as_item, as_neighbour = norms.as_item[first_column:], norms.as_neighbour[first_column:]
    _, columns, values = user_items
    for row in range(len(indptr) - 1):
        item = first_item + row
        own = item - first_column if 0 <= item - first_column < width else width
        itself[0], reach = own, own if mirror else width
        place = row % len(band.cursors)
        if mirror and place == 0:
            _sum_band(indptr[row:], terms, columns, values, band)
        if mirror and band.cursors[place] >= 0:
            found = collect(band.sums[place], reach, work)
        else:
            found = multiply(terms, indptr[row], indptr[row + 1], columns, values, reach, itself, work)
        _finish(finish, found, norms.as_item[item], as_neighbour, norms.constants, False, work)
        offer(lists, row, work.found, work.scores, found, first_column, keys)
        if mirror:
            _finish(finish, found, norms.as_neighbour[item], as_item, norms.constants, True, work)
            for k in range(found):
                key = pack(work.scores[k], item)
                if key > column_lists.cuts[work.found[k]]:
                    push(column_lists, work.found[k], key)
