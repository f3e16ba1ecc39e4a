"""The similarities of a stripe of items to a block of items, cut to the best as they are computed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from itemcf_tasks.kernels.best import OutLists, offer, pack, push
from itemcf_tasks.kernels.compile import BOOL, FLOAT, INT, Array, Out, array_type, callback, jitable, kernel
from itemcf_tasks.kernels.product import OutWorkspace, multiply
from itemcf_tasks.kernels.sparse import Csr


class Norms(NamedTuple):
    as_item: Array
    as_neighbour: Array
    constants: Array


@functools.cache
def finisher(similarity: Callable[[float, float, float, Array], float], cached: bool) -> Any:
    """Compile the loop that turns dot products into a measure's similarities."""
    jitable(similarity)

    def finish(
        items: Out, dots: Out, found: int, norm: float, norms: Array, constants: Array, back: bool, scores: Out
    ) -> None:
        for k in range(found):
            other = norms[items[k]]
            score = np.float32(similarity(dots[k], other if back else norm, norm if back else other, constants))
            scores[k] = score if abs(score) < np.inf else -np.inf  # NaN fails the test too

    table = array_type(np.float64, readonly=True)
    arguments = (array_type(np.uint32), array_type(np.float64), INT, FLOAT, table, table, BOOL, array_type(np.float32))
    return callback(finish, arguments, cached)


@kernel
def compare(
    item_users: Csr,
    first_item: int,
    user_items: Csr,
    first_column: int,
    width: int,
    norms: Norms,
    finish: Any,
    mirror: bool,
    stops: Out,
    lists: OutLists,
    column_lists: OutLists,
    work: OutWorkspace,
    keys: Out,
) -> None:
    """Offer each item its similarities to the block's columns.

    With `mirror`, an item meets only the columns numbered below it, and they are offered the item in return.
    `stops` holds where each user's row ends. Items go from the last to the first, so a mirror moves it down.
    """
    as_item, as_neighbour = norms.as_item[first_column:], norms.as_neighbour[first_column:]
    starts, columns, values = user_items
    for row in range(len(item_users.indptr) - 2, -1, -1):
        item = first_item + row
        start, stop = item_users.indptr[row], item_users.indptr[row + 1]
        users, reach, itself = item_users.columns[start:stop], width, item - first_column
        if not 0 <= itself < width:
            itself = width
        elif mirror:
            reach = itself
            for user in users:
                stops[user] = _first_at_or_above(columns, starts[user], stops[user], itself)
        found = multiply(users, item_users.values[start:stop], starts, stops, columns, values, reach, itself, work)
        finish(work.found, work.dots, found, norms.as_item[item], as_neighbour, norms.constants, False, work.scores)
        offer(lists, row, work.found, work.scores, found, first_column, keys)
        if mirror:
            finish(work.found, work.dots, found, norms.as_neighbour[item], as_item, norms.constants, True, work.scores)
            for k in range(found):
                key = pack(work.scores[k], item)
                if key > column_lists.cuts[work.found[k]]:
                    push(column_lists, work.found[k], key)


@jitable
def _first_at_or_above(columns: Array, low: int, high: int, column: int) -> int:
    if columns[high - 1] == column:  # always so, after the user's first item in this call
        return high - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if columns[middle] < column else (low, middle)
    return low
