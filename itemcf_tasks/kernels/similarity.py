"""The similarities of a stripe of items to a block of items, cut to the best as they are computed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from itemcf_tasks.kernels.best import OutLists, offer, pack, push
from itemcf_tasks.kernels.compile import BOOL, FLOAT, INT, Array, Out, array_type, callback, jitable, kernel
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
        finish(work.found, work.dots, found, norms.as_item[item], as_neighbour, norms.constants, False, work.scores)
        offer(lists, row, work.found, work.scores, found, first_column, keys)
        if mirror:
            finish(work.found, work.dots, found, norms.as_neighbour[item], as_item, norms.constants, True, work.scores)
            for k in range(found):
                key = pack(work.scores[k], item)
                if key > column_lists.cuts[work.found[k]]:
                    push(column_lists, work.found[k], key)
