"""A sparse vector times a sparse matrix. Similarities and scores are both this product.

The product adds up some rows of the matrix, each times a factor. One such row with its factor is a term.
"""

from typing import NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.bands import Banded
from itemcf_tasks.kernels.compile import helper, inlined
from itemcf_tasks.kernels.instructions import prefetch

# A sum starts as -0.0. Adding any other value changes its bits, which tells a sum that cancelled from an unused one.
UNTOUCHED = -0.0
_UNTOUCHED_BITS = -(2**63)
CELLS_FOR_ENTRY = 6  # Adding this many cells of a band takes as long as adding one entry.
_TERMS_AHEAD = 6
_ENTRIES_PREFETCHED = 256
_ENTRIES_IN_CACHE_LINE = 16
_SUMS_IN_CACHE = 1 << 17
_SLOTS = 1 << 17
_SLOTS_FOR_ENTRY = 8
_MOST_HASHED = _SLOTS // 4


class Terms(NamedTuple):
    """The terms of many products, one product after the other, so that rows can be fetched before they are needed."""

    rows: Array  # (n_terms,)
    starts: Array  # (n_terms,) the first entry of the row's rest that is to be added
    stops: Array  # (n_terms,)
    factors: Array  # (n_terms,)


class Workspace(NamedTuple):
    """Each array but the last has one element for every column of the matrix, and two more."""

    sums: Array  # by column; float64, so that counts stay exact and the order of users does not show in float32
    found: Array  # the columns that the last product met
    dots: Array  # their sums
    spare: Array
    scores: Array  # their final float32 values
    slots: Array  # a hash table, which stands in for `sums` where those would not fit the cache


def new_workspace(width: int) -> Workspace:
    size = width + 2
    return Workspace(
        sums=np.full(size, UNTOUCHED),
        found=np.empty(size, np.uint32),
        dots=np.empty(size, np.float64),
        spare=np.empty(size, np.float64),
        scores=np.empty(size, np.float32),
        slots=np.empty(_SLOTS if width > _SUMS_IN_CACHE else 0, np.uint16),
    )


@helper
def is_touched(total: float) -> bool:
    return np.float64(total).view(np.int64) != _UNTOUCHED_BITS


@inlined
def extent(terms: Terms, first: int, last: int, matrix: Banded) -> tuple[int, int]:
    """How many entries the terms have outside their bands, and how wide the widest band is."""
    entries = 0
    for term in range(np.uint64(first), np.uint64(last)):
        entries += terms.stops[term] - terms.starts[term]
    widest = 0
    if len(matrix.band_indptr):
        for term in range(np.uint64(first), np.uint64(last)):
            row = terms.rows[term]
            widest = max(widest, matrix.band_indptr[row + 1] - matrix.band_indptr[row])
    return entries, widest


@inlined
def multiply(terms: Terms, first: int, last: int, matrix: Banded, width: int, skip: Array, work: Workspace) -> int:
    """Add up the first `width` columns of the terms from `first` to `last`, leaving out the columns in `skip`.

    The terms have no entries beyond those columns, but their bands may be wider.
    Returns how many columns were met. They are in `work.found`, and their sums are in `work.dots`.
    """
    entries, widest = extent(terms, first, last, matrix)
    if len(work.slots) and widest == 0 and entries + len(skip) < _MOST_HASHED:
        return _multiply_hashed(terms, first, last, matrix, entries, skip, work)
    sums = work.sums
    # Where many sums are met, scanning them all afterwards costs less than noting each when it is first touched.
    is_scanned = entries > (width - widest) // 2
    # A skipped column looks as if it had been met already, so it is never noted.
    for column in skip:
        sums[column] = 1.0
    count = np.uint64(0)
    for term in range(first, last):
        add_band(terms, term, matrix, width, sums)
        if is_scanned:
            add_rest(terms, term, matrix, sums)
        else:
            count = _add_and_note(terms, term, matrix, count, work)
    for column in skip:
        sums[column] = UNTOUCHED
    for position in range(count):
        work.dots[position] = sums[work.found[position]]
        sums[work.found[position]] = UNTOUCHED
    return collect(sums, width if is_scanned else min(widest, width), count, work.found, work.dots)


@inlined
def add_band(terms: Terms, term: int, matrix: Banded, width: int, sums: Array) -> None:
    if not len(matrix.band_indptr):
        return
    coming = terms.rows[min(term + _TERMS_AHEAD // 2, len(terms.rows) - 1)]
    first_cell = matrix.band_indptr[coming]
    for cell in range(first_cell, min(matrix.band_indptr[coming + 1], first_cell + 128), _ENTRIES_IN_CACHE_LINE):
        prefetch(matrix.cells, cell)
    row = terms.rows[term]
    start = np.uint64(matrix.band_indptr[row])
    factor = terms.factors[term] * matrix.unit
    for column in range(np.uint64(min(matrix.band_indptr[row + 1] - matrix.band_indptr[row], width))):
        add_unless_zero(sums, column, factor * matrix.cells[start + column])


@inlined
def add_unless_zero(sums: Array, column: int, value: float) -> None:
    # Any zero becomes 0.0 here, and taking that away leaves even -0.0 as it is. A test would slow the vectorised loop.
    sums[column] -= 0.0 - value


@inlined
def add_rest(terms: Terms, term: int, matrix: Banded, sums: Array) -> None:
    _, columns, values = matrix.rest
    _prefetch_row(terms, term, columns, values)
    factor = terms.factors[term]
    for entry in range(np.uint64(terms.starts[term]), np.uint64(terms.stops[term])):
        # Adding 0.0 turns a product of -0.0 into 0.0, so that it marks the sum as touched.
        sums[columns[entry]] += factor * values[entry] + 0.0


@inlined
def _add_and_note(terms: Terms, term: int, matrix: Banded, count: np.uint64, work: Workspace) -> np.uint64:
    """As `add_rest`, but each untouched column is appended to the `count` that were found. Returns the new count."""
    _, columns, values = matrix.rest
    _prefetch_row(terms, term, columns, values)
    factor = terms.factors[term]
    for entry in range(np.uint64(terms.starts[term]), np.uint64(terms.stops[term])):
        column = columns[entry]
        total = work.sums[column]
        work.found[count] = column
        count += np.uint64(not is_touched(total))
        work.sums[column] = total + (factor * values[entry] + 0.0)
    return count


@helper
def collect(sums: Array, width: int, count: np.uint64, found: Array, dots: Array) -> int:
    """Move the touched sums behind the `count` that were found already, and return how many there then are."""
    for column in range(np.uint64(width)):
        total = sums[column]
        found[count] = column
        dots[count] = total
        sums[column] = UNTOUCHED
        count += np.uint64(is_touched(total))
    return np.int64(count)  # type: ignore[return-value]


@inlined
def _multiply_hashed(
    terms: Terms, first: int, last: int, matrix: Banded, entries: int, skip: Array, work: Workspace
) -> int:
    """The sums are kept in `work.dots` from the start. A slot holds a position in there plus 1, or 0 if it is free."""
    _, columns, values = matrix.rest
    found = work.found
    dots = work.dots
    size = 256
    while size < min(_SLOTS_FOR_ENTRY * (entries + len(skip)), _SLOTS):
        size *= 2
    for position in range(size):
        work.slots[position] = 0

    count = np.uint64(0)
    for term in range(first, last):
        _prefetch_row(terms, term, columns, values)
        factor = terms.factors[term]
        for entry in range(np.uint64(terms.starts[term]), np.uint64(terms.stops[term])):
            slot, taken = _slot_of(columns[entry], size, work)
            product = factor * values[entry] + 0.0
            if taken:
                dots[taken - np.uint64(1)] += product
            else:
                found[count] = columns[entry]
                dots[count] = product
                count += np.uint64(1)
                work.slots[slot] = count

    # The last column that was found takes the place of each skipped one.
    for column in skip:
        _, taken = _slot_of(column, size, work)
        if taken:
            count -= np.uint64(1)
            slot_of_last, _ = _slot_of(found[count], size, work)
            work.slots[slot_of_last] = taken
            found[taken - np.uint64(1)] = found[count]
            dots[taken - np.uint64(1)] = dots[count]
    return np.int64(count)  # type: ignore[return-value]


@inlined
def _slot_of(column: int, size: int, work: Workspace) -> tuple[np.uint64, np.uint64]:
    """The column's slot among the first `size`, or else the free one that it would get, and what that slot holds."""
    mask = np.uint64(size - 1)
    # Popular items have consecutive numbers, and multiplying spreads them so that they form no long run of slots.
    slot = (np.uint64(column) * np.uint64(0x9E3779B1) >> np.uint64(15)) & mask
    taken = np.uint64(work.slots[slot])
    while taken and work.found[taken - np.uint64(1)] != column:
        slot = (slot + np.uint64(1)) & mask
        taken = np.uint64(work.slots[slot])
    return slot, taken


@inlined
def _prefetch_row(terms: Terms, term: int, columns: Array, values: Array) -> None:
    """Ask for the row of a term that is soon to be added, because rows lie anywhere in memory."""
    coming = np.uint64(min(term + _TERMS_AHEAD, len(terms.starts) - 1))
    start = terms.starts[coming]
    stop = min(terms.stops[coming], start + _ENTRIES_PREFETCHED)
    if start < stop:
        for entry in range(start, stop + _ENTRIES_IN_CACHE_LINE - 1, _ENTRIES_IN_CACHE_LINE):
            prefetch(columns, entry)
            prefetch(values, entry)
