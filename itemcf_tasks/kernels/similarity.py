"""The similarities of a stripe of items to a block of items, cut to the best as they are computed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from itemcf_tasks.kernels.best import OutLists, offer, pack, push
from itemcf_tasks.kernels.compile import BOOL, FLOAT, Array, Out, array_type, callback, helper, jitable, kernel
from itemcf_tasks.kernels.product import OutWorkspace, Terms, multiply
from itemcf_tasks.kernels.sparse import Csr


class Norms(NamedTuple):
    as_item: Array
    as_neighbour: Array
    constants: Array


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
        found = multiply(terms, indptr[row], indptr[row + 1], columns, values, reach, itself, work)
        _finish(finish, found, norms.as_item[item], as_neighbour, norms.constants, False, work)
        offer(lists, row, work.found, work.scores, found, first_column, keys)
        if mirror:
            _finish(finish, found, norms.as_neighbour[item], as_item, norms.constants, True, work)
            for k in range(found):
                key = pack(work.scores[k], item)
                if key > column_lists.cuts[work.found[k]]:
                    push(column_lists, work.found[k], key)
