"""Mahout's text output: a folder of `part-r-*` files and `_SUCCESS`."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.matrices import ItemItemMatrix
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.export.text import as_bytes, joined
from itemcf_tasks.store import files, marks, tables

PAIRS_PER_PART = 4_000_000
LINES_AT_ONCE = 2**18
OUR_MARK = ".itemcf"  # This file says that every run may replace the part files beside it.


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
    """Replace the folder that a recurring run writes, provided that it is empty or that such a run made it."""
    if files.children(folder) and not files.exists(f"{folder}/{OUR_MARK}"):
        raise ItemcfError(f"{folder} holds files that no run wrote: choose an empty folder for the similarity matrix")
    files.write_json(f"{folder}/{OUR_MARK}", {})
    write_similarities(matrix, folder, engine)


def _clear(folder: str) -> None:
    files.remove(f"{folder}/_SUCCESS")
    for uri, entry in files.listing(folder).items():
        if entry.is_file and files.name_of(uri).startswith("part-"):
            files.remove(uri)


def _part_file(folder: str, number: int) -> str:
    return f"{folder}/part-r-{number:05}"


def _write_lists(folder: str, task: tuple[int, str]) -> None:
    number, parquet_file = task
    with files.create(_part_file(folder, number)) as sink:
        for table in tables.read([parquet_file], ["user", "item", "score", "rank"]):
            sink.write(list_lines(table))


def _write_pairs(matrix: ItemItemMatrix, folder: str, task: tuple[int, range]) -> None:
    number, places = task
    with files.create(_part_file(folder, number)) as sink:
        for lines in pair_lines(matrix, places):
            sink.write(lines)


def list_lines(table: pa.Table) -> pa.Buffer:
    """A line `user<TAB>[item:score,...]` for each user. The table holds whole lists, each in order of rank."""
    list_starts = np.flatnonzero(table["rank"].to_numpy() == 1)
    users = _id_text(table["user"].combine_chunks().take(list_starts), separators="\t")
    items = _id_text(table["item"].combine_chunks(), separators=",\t")
    entries = joined(items, ":", _java_text(table["score"].combine_chunks()))
    lists = pa.ListArray.from_arrays([*list_starts, len(table)], entries)
    return as_bytes(joined(users, "\t[", pc.binary_join(lists, ","), "]\n"))


def pair_ranges(matrix: ItemItemMatrix) -> list[range]:
    """Split the items, as places in the order of their ids, into ranges that each have about one part's pairs."""
    part_count = matrix.entries // PAIRS_PER_PART + 1
    # A pair belongs to its lower id, so the first ranges must be the narrowest.
    shares = 1 - np.sqrt(np.linspace(1, 0, part_count + 1))
    bounds = np.round(matrix.index.size * shares).astype(int).tolist()
    return [range(start, stop) for start, stop in pairwise(bounds)]


def pair_lines(matrix: ItemItemMatrix, places: range) -> Iterator[pa.Buffer]:
    """Lines `itemA<TAB>itemB<TAB>similarity` for the pairs whose lower id, A, has one of these places."""
    sorted_ids, place_of_item = ids.distinct(matrix.index.ids())
    names = _id_text(sorted_ids, separators="\t")
    pairs, similarities = _distinct_pairs(matrix, place_of_item, places)
    for start in range(0, len(pairs), LINES_AT_ONCE):
        batch = slice(start, start + LINES_AT_ONCE)
        lower = names.take(pairs[batch] >> 32)
        higher = names.take(pairs[batch] & 0xFFFFFFFF)
        yield as_bytes(joined(lower, "\t", higher, "\t", _java_text(pa.array(similarities[batch])), "\n"))


def _distinct_pairs(matrix: ItemItemMatrix, place_of_item: Array, places: range) -> tuple[Array, Array]:
    """Each pair once, in order, and its similarity. If the two directions differ, the larger value is taken.

    A pair is one integer, with the lower place in its upper 32 bits and the higher place in the rest.
    """
    pair_parts = []
    value_parts = []
    for first_item, (indptr, neighbours, values) in matrix.stripes.matrices():
        row_places = place_of_item[first_item : first_item + len(indptr) - 1]
        own = np.repeat(row_places, np.diff(indptr))
        other = place_of_item.take(neighbours)
        lower = np.minimum(own, other)
        wanted = np.flatnonzero((lower >= places.start) & (lower < places.stop))
        higher = np.maximum(own[wanted], other[wanted])
        pair_parts.append(lower[wanted].astype(np.int64) << 32 | higher)
        value_parts.append(values[wanted])
    pairs = np.concatenate(pair_parts)
    order = np.argsort(pairs)
    firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    return pairs[order[firsts]], np.maximum.reduceat(np.concatenate(value_parts)[order], firsts)


def _id_text(column: pa.Array, separators: str) -> pa.Array:
    """The ids as text. The format has no quoting, so an id may hold neither a separator nor a line break."""
    if ids.is_text(column):
        clashing = column.filter(pc.match_substring_regex(column, f"[{separators}\r\n]"))
        if len(clashing):
            raise ItemcfError(
                f"Mahout's text cannot hold the id {clashing[0].as_py()!r}: use `itemcf run`, and CSV or Parquet"
            )
    return column.cast(pa.string())


def _java_text(scores: pa.Array) -> pa.Array:
    """Java writes 5.0 where Arrow writes 5."""
    values = scores.to_numpy()
    lacks_point = (values == np.rint(values)) & (np.abs(values) < 1e10)  # From there on, Arrow writes an exponent.
    return joined(scores.cast(pa.string()), pc.if_else(lacks_point, ".0", ""))
