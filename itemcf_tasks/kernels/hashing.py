"""Hashes of ids. They decide a user's block and what sampling keeps, so they are part of the store's format."""

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.compile import helper, kernel


@helper
def _mix(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser. No two inputs give the same output."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel(writes=["hashes"])
def hash_texts(bounds: Array, text: Array, hashes: Array) -> None:
    """The FNV-1a hash of each text, mixed.

    bounds: (n_texts + 1,) where each text starts in `text`.
    text: the bytes of all the texts.
    hashes: (n_texts,) receives the hashes.
    """
    for row in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for byte in text[bounds[row] : bounds[row + 1]]:
            value = (value ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        hashes[row] = _mix(value)


@kernel(writes=["hashes"])
def hash_pairs(
    indptr: Array, columns: Array, row_hashes: Array, column_hashes: Array, seed: int, hashes: Array
) -> None:
    """A seeded random number for each entry of a sparse matrix, which depends only on the ids of its row and column.

    indptr, columns: the matrix's structure.
    row_hashes, column_hashes: (n_rows,) and (n_columns,) the hashes of the ids.
    hashes: (n_entries,) receives the numbers.
    """
    for row in range(len(row_hashes)):
        salt = _mix(row_hashes[row] + _mix(np.uint64(seed)))
        for entry in range(indptr[row], indptr[row + 1]):
            hashes[entry] = _mix(salt ^ column_hashes[columns[entry]])
