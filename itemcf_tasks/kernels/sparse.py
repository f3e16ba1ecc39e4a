"""Sparse matrices by row, and the ways of rearranging them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from itemcf_tasks.kernels.compile import Array, Out, kernel


class Csr(NamedTuple):
    indptr: Array  # int64, so that offsets can pass 2^31
    columns: Array
    values: Array


def offsets(lengths: Array) -> Array:
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def tally(keys: Array, size: int) -> Array:
    counts = np.zeros(size, np.int64)
    _tally(keys, counts)
    return counts


@kernel
def _tally(keys: Array, counts: Out) -> None:
    for key in keys:
        counts[key] += 1


def group(keys: Array, size: int, order: Array | None = None) -> tuple[Array, Array]:
    """Where each key's group starts, and the positions sorted by key. Within a key they keep their `order`."""
    indptr, grouped = offsets(tally(keys, size)), np.empty(len(keys), np.uint32)
    _group(keys, np.arange(len(keys), dtype=np.uint32) if order is None else order, indptr.astype(np.uint32), grouped)
    return indptr, grouped


@kernel
def _group(keys: Array, order: Array, cursors: Out, grouped: Out) -> None:
    for position in order:
        key = keys[position]
        grouped[cursors[key]] = position
        cursors[key] += 1


def transpose(matrix: Csr, width: int, first_row: int = 0) -> Csr:
    """The matrix by column, its rows numbered from `first_row`."""
    indptr = offsets(tally(matrix.columns, width))
    turned = Csr(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], matrix.values.dtype))
    scatter(matrix, first_row, indptr.astype(np.uint64), turned.columns, turned.values)
    return turned


@kernel
def scatter(matrix: Csr, first_row: int, cursors: Out, rows: Out, values: Out) -> None:
    """Append each entry to its column's list, which has reached `cursors[column]`."""
    for row in range(len(matrix.indptr) - 1):
        for p in range(np.uint64(matrix.indptr[row]), np.uint64(matrix.indptr[row + 1])):
            at = cursors[matrix.columns[p]]
            rows[at] = first_row + row
            values[at] = matrix.values[p]
            cursors[matrix.columns[p]] = at + np.uint64(1)


@kernel
def places_of(columns: Array, cursors: Out, places: Out) -> None:
    """Where `scatter` puts each entry."""
    for p in range(len(columns)):
        places[p] = cursors[columns[p]]
        cursors[columns[p]] += np.uint64(1)


@kernel
def copy_runs(source: Array, starts: Array, lengths: Array, target: Out, places: Array) -> None:
    for run in range(len(starts)):
        start, place = np.uint64(starts[run]), np.uint64(places[run])
        for k in range(np.uint64(lengths[run])):
            target[place + k] = source[start + k]


def positions(indptr: Array, rows: Array) -> tuple[Array, Array]:
    """The offsets of a matrix made of just these rows, and where each of its entries comes from."""
    lengths = indptr[rows + 1] - indptr[rows]
    taken = offsets(lengths)
    return taken, np.repeat(indptr[rows] - taken[:-1], lengths) + np.arange(taken[-1])


def row_sums(indptr: Array, values: Array) -> Array:
    """Summed in order, as the products of rows are, so that two equal vectors cancel exactly."""
    sums = np.empty(len(indptr) - 1)
    _row_sums(indptr, values.astype(np.float64, copy=False), sums)
    return sums


@kernel
def _row_sums(indptr: Array, values: Array, sums: Out) -> None:
    for row in range(len(sums)):
        total = 0.0
        for value in values[indptr[row] : indptr[row + 1]]:
            total += value
        sums[row] = total


def compress(matrix: Csr, keep: Array) -> Csr:
    """The matrix with only the entries that a mask keeps."""
    if keep.all():
        return matrix
    dropped_before = np.searchsorted(np.flatnonzero(~keep), matrix.indptr)
    return Csr(matrix.indptr - dropped_before, matrix.columns[keep], matrix.values[keep])


def split(costs: Array, limit: float, most_rows: int | None = None) -> list[int]:
    """Bounds of consecutive ranges that each cost at most `limit`, or else hold a single row."""
    total, bounds = offsets(costs), [0]
    while (start := bounds[-1]) < len(costs):
        stop = max(int(np.searchsorted(total, total[start] + int(limit), "right")) - 1, start + 1)
        bounds.append(min(stop, start + (most_rows or stop)))
    return bounds


def stack(matrices: list[Csr]) -> Csr:
    if len(matrices) == 1:
        return matrices[0]
    lengths, columns, values = zip(*((np.diff(m.indptr), m.columns, m.values) for m in matrices), strict=True)
    return Csr(offsets(np.concatenate(lengths)), np.concatenate(columns), np.concatenate(values))
