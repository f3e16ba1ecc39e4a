"""Users' and items' ids: Arrow arrays of int64 where every id is a plain integer, and else of text."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.digits import parse_integers
from itemcf_tasks.kernels.hashing import hash_texts


def _bytes_of(texts: pa.Array) -> tuple[Array, Array]:
    _, bounds, text = texts.buffers()
    return np.frombuffer(bounds, np.int32, len(texts) + 1, 4 * texts.offset), np.frombuffer(text or b"", np.uint8)


def narrow(texts: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The ids as integers if that loses nothing, or else as they are."""
    numbers, start = np.empty(len(texts), np.int64), 0
    for chunk in getattr(texts, "chunks", [texts]):
        if len(chunk) and not parse_integers(*_bytes_of(chunk), numbers[start : start + len(chunk)]):
            return texts
        start += len(chunk)
    return pa.array(numbers)


def canonical(texts: pa.Array) -> pa.Array:
    """Without the `.0` that an integer gains in a column of floats."""
    if not pc.any(pc.ends_with(texts, ".0")).as_py():
        return texts
    return pc.replace_substring_regex(texts, r"^(-?[0-9]+)\.0$", r"\1")


def is_text(ids: pa.Array) -> bool:
    return bool(ids.type == pa.string())


def as_kind(ids: pa.Array, text: bool) -> pa.Array:
    return ids.cast(pa.string()) if text else ids


def concat(arrays: Iterable[pa.Array]) -> pa.Array:
    parts = list(arrays)
    text = any(map(is_text, parts))
    return pa.concat_arrays([as_kind(part, text) for part in parts]) if parts else pa.array([], pa.int64())


def _close_range(ids: pa.Array, lookups: int) -> tuple[int, int] | None:
    """The first id and the range's size, where ids are integers close enough for a table to beat hashing."""
    if is_text(ids) or not len(ids):
        return None
    low, high = int(ids.to_numpy().min()), int(ids.to_numpy().max())
    return (low, high - low + 1) if high - low < 8 * lookups else None


def find(ids: pa.Array, among: pa.Array) -> Array:
    """The position of each id, or -1."""
    text = is_text(ids) or is_text(among)
    if not text and (span := _close_range(among, len(ids))):
        (low, size), table = span, np.full(span[1] + 1, -1, np.int32)
        table[among.to_numpy()[::-1] - low] = np.arange(len(among) - 1, -1, -1, dtype=np.int32)
        return table.take(np.minimum((ids.to_numpy() - low).view(np.uint64), size).view(np.int64))
    return pc.index_in(as_kind(ids, text), value_set=as_kind(among, text)).fill_null(-1).to_numpy()


def distinct(ids: pa.Array) -> tuple[pa.Array, Array]:
    """The different ids in ascending order, and each given id's position among them."""
    if span := _close_range(ids, len(ids)):
        offsets, is_used = ids.to_numpy() - span[0], np.zeros(span[1], bool)
        is_used[offsets] = True
        places = np.cumsum(is_used, dtype=np.uint32).take(offsets) - np.uint32(1)
        return pa.array(np.flatnonzero(is_used) + span[0]), places
    encoded = ids.dictionary_encode()
    known = encoded.dictionary
    order = pc.sort_indices(known).to_numpy() if is_text(known) else np.argsort(known.to_numpy())
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order))
    return known.take(order), places.take(encoded.indices.to_numpy())


def hashes(ids: pa.Array) -> Array:
    """Of the id's text, so that an id hashes alike whatever its column's type."""
    values = np.empty(len(ids), np.uint64)
    if len(ids):
        hash_texts(*_bytes_of(as_kind(ids, text=True)), values)
    return values


def block_of(id_hashes: Array, blocks: int) -> Array:
    """Blocks are ranges of the hash, so a block of one run overlaps few blocks of another."""
    return ((id_hashes >> np.uint64(32)) * np.uint64(blocks) >> np.uint64(32)).astype(np.uint32)
