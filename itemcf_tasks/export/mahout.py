"""Mahout's text output: a folder of `part-r-*` files and `_SUCCESS`."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks import ids
from itemcf_tasks.artifacts.matrices import ItemItemMatrix
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.export.text import as_bytes, joined
from itemcf_tasks.store import files, marks, tables

PAIRS_A_PART = 4_000_000
OUR_MARK = ".itemcf"  # in a folder that every run replaces


def check_target(folder: str, overwrite: bool) -> None:
    if files.info(folder).is_file:
        raise ItemcfError(f"the output {folder} is a file, but Mahout's output is a folder")
    if files.children(folder) and not overwrite:
        raise ItemcfError(f"the output {folder} already exists: give --overwrite to replace its part files")


def write_recommendations(parts: list[str], folder: str, engine: Engine) -> None:
    _clear(folder)
    engine.map(partial(_write_lists, folder), enumerate(parts))
    marks.mark_folder(folder)


def write_similarities(matrix: ItemItemMatrix, folder: str, engine: Engine) -> None:
    _clear(folder)
    engine.map(partial(_write_pairs, matrix, folder), enumerate(pair_ranges(matrix)))
    marks.mark_folder(folder)


def refresh_similarities(matrix: ItemItemMatrix, folder: str, engine: Engine) -> None:
    """For a folder that a recurring run writes: replaced only if such a run made it."""
    if files.children(folder) and not files.exists(f"{folder}/{OUR_MARK}"):
        raise ItemcfError(f"{folder} holds files that no run wrote: choose an empty folder for the similarity matrix")
    files.write_json(f"{folder}/{OUR_MARK}", {})
    write_similarities(matrix, folder, engine)


def _clear(folder: str) -> None:
    files.remove(f"{folder}/_SUCCESS")
    for uri, entry in files.listing(folder).items():
        if entry.is_file and files.name_of(uri).startswith("part-"):
            files.remove(uri)


def _write_lists(folder: str, task: tuple[int, str]) -> None:
    with files.create(f"{folder}/part-r-{task[0]:05}") as sink:
        for table in tables.read([task[1]], ["user", "item", "score", "rank"]):
            sink.write(list_lines(table))


def _write_pairs(matrix: ItemItemMatrix, folder: str, task: tuple[int, tuple[int, int]]) -> None:
    with files.create(f"{folder}/part-r-{task[0]:05}") as sink:
        for lines in pair_lines(matrix, task[1]):
            sink.write(lines)


def list_lines(table: pa.Table) -> pa.Buffer:
    """`user<TAB>[item:score,...]`, from whole lists in order of rank."""
    users, items, scores, ranks = (table[name].combine_chunks() for name in ("user", "item", "score", "rank"))
    starts = np.flatnonzero(ranks.to_numpy() == 1)
    lists = pa.ListArray.from_arrays([*starts, len(table)], joined(_id_text(items, ",\t"), ":", _java_text(scores)))
    return as_bytes(joined(_id_text(users.take(starts), "\t"), "\t[", pc.binary_join(lists, ","), "]\n"))


def pair_ranges(matrix: ItemItemMatrix) -> list[tuple[int, int]]:
    """Ranges of items in order of id, with about a part's worth of pairs each."""
    size, parts = (
        matrix.index.size,
        matrix.entries // PAIRS_A_PART + 1,
    )
    # A pair belongs to its lower id, so early ranges are narrower.
    return list(pairwise(np.round(size * (1 - np.sqrt(np.linspace(1, 0, parts + 1)))).astype(int).tolist()))


def pair_lines(matrix: ItemItemMatrix, span: tuple[int, int]) -> Iterator[pa.Buffer]:
    """`itemA<TAB>itemB<TAB>similarity`, each pair once with A below B. An asymmetric pair shows its larger value."""
    in_order, places = ids.distinct(matrix.index.ids())
    keys, values, first = [], [], 0
    for indptr, neighbours, scores in map(matrix.stripes.read, range(len(matrix.stripes))):
        a, b = np.repeat(places[first : first + len(indptr) - 1], np.diff(indptr)), places.take(neighbours)
        low, first = np.minimum(a, b), first + len(indptr) - 1
        ours = np.flatnonzero((low >= span[0]) & (low < span[1]))
        keys.append(low[ours].astype(np.int64) << 32 | np.maximum(a[ours], b[ours]))
        values.append(scores[ours])
    order = np.argsort(key := np.concatenate(keys))
    starts = np.flatnonzero(np.diff(key[order], prepend=-1))
    key, value = key[order[starts]], np.maximum.reduceat(np.concatenate(values)[order], starts)
    names = _id_text(in_order, "\t")
    for at in range(0, len(key), 1 << 18):
        pairs, scores = key[at : at + (1 << 18)], _java_text(pa.array(value[at : at + (1 << 18)]))
        yield as_bytes(joined(names.take(pairs >> 32), "\t", names.take(pairs & 0xFFFFFFFF), "\t", scores, "\n"))


def _id_text(column: pa.Array, marks: str) -> pa.Array:
    if ids.is_text(column) and len(clashing := column.filter(pc.match_substring_regex(column, f"[{marks}\r\n]"))):
        raise ItemcfError(
            f"Mahout's text cannot hold the id {clashing[0].as_py()!r}: use `itemcf run`, and CSV or Parquet"
        )
    return column.cast(pa.string())


def _java_text(scores: pa.Array) -> pa.Array:
    """Java writes 5.0 where Arrow writes 5."""
    values = scores.to_numpy()
    return joined(scores.cast(pa.string()), pc.if_else((values == np.rint(values)) & (np.abs(values) < 1e10), ".0", ""))
