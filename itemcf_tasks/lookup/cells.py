"""Reads and finds single cells of Arrow arrays. Any call into Arrow takes longer than a look-up has for a whole row."""

import re
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks import ids

Cells = Callable[[int], Any]  # gives the Python value at a position
NOT_FOUND = -1
RECENT_IDS = 2048  # whose places are remembered, because one request often asks about an id twice
_AS_FLOAT = re.compile(r"-?[0-9]+\.0")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def cells_of(array: pa.Array) -> Cells:
    """For an array of numbers or of text, which may be a dictionary and may have nulls."""
    if array.null_count:
        is_null = array.is_null().to_numpy(zero_copy_only=False).data
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        filled = cells_of(array.fill_null("" if ids.is_text(array) else 0))
        return lambda position: None if is_null[position] else filled(position)
    if pa.types.is_dictionary(array.type):
        values = array.dictionary.to_pylist()
        codes = array.indices.to_numpy().astype(np.min_scalar_type(len(values))).data
        return lambda position: values[codes[position]]
    if ids.is_text(array):
        bounds, text = (part.data for part in ids.bounds_and_bytes(array))
        return lambda position: str(text[bounds[position] : bounds[position + 1]], "utf-8")
    numbers: Cells = array.to_numpy().data.__getitem__
    return numbers


def id_text(given: object) -> str:
    """One id as `ids.canonical` writes it. What is not valid Unicode is replaced, and so matches nothing."""
    text = str(given).encode(errors="backslashreplace").decode()
    return text.removesuffix(".0") if _AS_FLOAT.fullmatch(text) else text


class IdFinder:
    """Finds ids by bisection. A dictionary would take ten times the memory, and stall a server while it is built."""

    def __init__(self, among: pa.Array) -> None:
        self._is_text = ids.is_text(among)
        self._id_at = cells_of(among)
        # Arrow sorts text by its UTF-8 bytes, which is the order of code points that Python compares by.
        is_sorted = pc.all(pc.less(among[:-1], among[1:]), min_count=0).as_py()
        self._order = range(len(among)) if is_sorted else pc.sort_indices(among).to_numpy().data

    def position(self, text: str) -> int:
        """Of an id as `id_text` gives it, or NOT_FOUND."""
        if not self._is_text and not _PLAIN_INTEGER.fullmatch(text):
            return NOT_FOUND
        wanted = text if self._is_text else int(text)
        place = bisect_left(self._order, wanted, key=self._id_at)
        if place < len(self._order) and self._id_at(self._order[place]) == wanted:
            return self._order[place]
        return NOT_FOUND
