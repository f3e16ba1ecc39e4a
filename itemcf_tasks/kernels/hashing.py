"""Hashes of ids, which decide a user's block and what sampling keeps. They are part of the store's format."""

from __future__ import annotations

import numpy as np

from itemcf_tasks.kernels.compile import Array, Out, helper, kernel


@helper
def _mix(x: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser, a bijection."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def hash_texts(bounds: Array, text: Array, hashes: Out) -> None:
    """FNV-1a of each text, mixed."""
    for row in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for byte in text[bounds[row] : bounds[row + 1]]:
            value = (value ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        hashes[row] = _mix(value)


@kernel
def hash_pairs(indptr: Array, columns: Array, row_hashes: Array, column_hashes: Array, seed: int, hashes: Out) -> None:
    for row in range(len(row_hashes)):
        salt = _mix(row_hashes[row] + _mix(np.uint64(seed)))
        for p in range(indptr[row], indptr[row + 1]):
            hashes[p] = _mix(salt ^ column_hashes[columns[p]])
