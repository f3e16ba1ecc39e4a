"""A key packs a float32 score and an item's number into 64 bits.

Comparing two keys then ranks by score, and breaks a tie towards the lower number, in one instruction.
"""

from functools import cache

import numpy as np

from itemcf_tasks.kernels.compile import helper, kernel

_SIGN_BIT = -0x80000000
_LAST_ITEM = 0xFFFFFFFF


@helper
def pack(score: np.float32, item: int) -> np.uint64:
    # Adding 0 turns -0.0 into 0.0, so that the two tie.
    bits = np.float32(score + np.float32(0)).view(np.int32)
    # Flipping the sign bit, and for a negative score all the bits, makes floats order as unsigned integers do.
    ordered = np.uint32(bits ^ ((bits >> 31) | _SIGN_BIT))
    return (np.uint64(ordered) << np.uint64(32)) | np.uint64(_LAST_ITEM - item)


@helper
def score_of(key: np.uint64) -> np.float32:
    ordered = np.int32(key >> np.uint64(32))
    return np.int32(ordered ^ ((~ordered >> 31) | _SIGN_BIT)).view(np.float32)


@helper
def item_of(key: np.uint64) -> np.uint32:
    return np.uint32(~key)


@kernel()
def _key(score: np.float32, item: int) -> np.uint64:
    return pack(score, item)


@cache
def floor_key(threshold: float | None) -> np.uint64:
    """The key that a score must beat to be at or above a threshold, or without a threshold to be positive."""
    if threshold is None:
        return np.uint64(_key(np.float32(0), 0))
    largest = float(np.finfo(np.float32).max)
    score = np.float32(np.clip(threshold, -largest, largest))
    return np.uint64(int(_key(score, _LAST_ITEM)) - 1)
