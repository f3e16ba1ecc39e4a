"""Ids that are plain integers."""

from __future__ import annotations

import numpy as np

from itemcf_tasks.kernels.compile import Array, Out, kernel


@kernel
def parse_integers(bounds: Array, text: Array, numbers: Out) -> bool:
    """Whether every text is an int64 that prints back as the same text. A cast would turn 007 into 7."""
    for row in range(len(numbers)):
        start, stop = bounds[row], bounds[row + 1]
        is_negative = stop > start and text[np.uint64(start)] == ord("-")
        first = start + is_negative
        if not 0 < stop - first < 20 or (text[np.uint64(first)] == ord("0") and stop - start > 1):
            return False
        value = np.uint64(0)
        for p in range(np.uint64(first), np.uint64(stop)):
            digit = np.uint64(text[p]) - np.uint64(ord("0"))
            if digit > np.uint64(9):
                return False
            value = value * np.uint64(10) + digit
        if value - np.uint64(is_negative) >= np.uint64(2**63):
            return False
        numbers[row] = -np.int64(value) if is_negative else np.int64(value)
    return True
