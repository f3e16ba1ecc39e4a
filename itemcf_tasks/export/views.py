"""Each job's output as plain rows under the original ids."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.jobs.publish import similarity_tables
from itemcf_tasks.ranking.scorer import rows_and_ranks
from itemcf_tasks.store import tables
from itemcf_tasks.store.outputs import Output

Outputs = Callable[[str], Output]  # by job
Rows = Iterator[pa.Table]


def _item_ids(of: Outputs) -> pa.Array:
    return blocks.read(of("itemIDIndex").file("index"))["ids"]


def _user_ids(of: Outputs) -> pa.Array:
    return ids.concat(blocks.read(path)["ids"] for path in of("toUserVectors").files["users"])


def _times(block: Block) -> dict[str, pa.Array]:
    return {"time": pa.array(block["times"], pa.timestamp("us", "UTC"))} if len(block["times"]) else {}


def _events(of: Outputs) -> Rows:
    events = of("readRatings")
    for chunk in map(blocks.read, events.files["events"]):
        users = ids.as_kind(chunk["user_ids"], events.facts["text_users"]).take(chunk["users"])
        items = ids.as_kind(chunk["item_ids"], events.facts["text_items"]).take(chunk["items"])
        yield pa.table({"user": users, "item": items, "value": chunk["values"]} | _times(chunk))


def _index(of: Outputs) -> Rows:
    item_ids = _item_ids(of)
    yield pa.table({"item": item_ids, "index": np.arange(len(item_ids))})


def _pairs(block: Block, item_ids: pa.Array) -> dict[str, pa.Array]:
    return {"user": block["ids"].take(rows_and_ranks(block["indptr"])[0]), "item": item_ids.take(block["items"])}


def _user_vectors(of: Outputs) -> Rows:
    item_ids = _item_ids(of)
    for block in map(blocks.read, of("toUserVectors").files["users"]):
        if len(block["items"]):
            yield pa.table(_pairs(block, item_ids) | {"value": block["values"]} | _times(block))


def _item_vectors(of: Outputs) -> Rows:
    source, item_ids, user_ids = of("toItemVectors"), _item_ids(of), _user_ids(of)
    for path, first in zip(source.files["stripes"], source.facts["bounds"], strict=False):
        indptr, users, values = blocks.read_matrix(path)
        items = item_ids[first:].take(rows_and_ranks(indptr)[0])
        yield pa.table({"item": items, "user": user_ids.take(users), "value": values})


def _weights(of: Outputs) -> Rows:
    source, item_ids, user_ids = of("normsAndTranspose"), _item_ids(of), _user_ids(of)
    for block, first in zip(map(blocks.read, source.files["columns"]), source.facts["column_bounds"], strict=False):
        users, items = user_ids.take(rows_and_ranks(block["indptr"])[0]), block["columns"]
        rest = {"weight": block["values"].astype(float), "norm": block["as_item"][items]}
        yield pa.table({"user": users, "item": item_ids[first:].take(items), "count": block["counts"][items]} | rest)


def _partial_lists(of: Outputs) -> Rows:
    source, item_ids = of("pairwiseSimilarity"), _item_ids(of)
    lists = [
        *zip(source.files["lists"], source.facts["bounds"], strict=False),
        *((p, 0) for p in source.files["mirrored"]),
    ]
    for number, (path, first) in enumerate(lists):
        for table in similarity_tables(item_ids, first, blocks.read_matrix(path)):
            yield table.append_column("list", pa.array(np.full(len(table), number)))


def _matrix(of: Outputs) -> Rows:
    source, item_ids = of("asMatrix"), _item_ids(of)
    for path, first in zip(source.files["rows"], source.facts["bounds"], strict=False):
        yield from similarity_tables(item_ids, first, blocks.read_matrix(path))


def _preferences(of: Outputs) -> Iterator[tuple[Block, pa.Table]]:
    source, item_ids = of("prePartialMultiply2"), _item_ids(of)
    for users, weights in zip(source.files["users"], source.files["weights"], strict=True):
        block = blocks.read(users) | blocks.read(weights)
        block["ids"] = ids.as_kind(block["ids"], source.facts["text_users"])
        yield block, pa.table(_pairs(block, item_ids) | {"weight": block["weights"]})


def _pairings(of: Outputs) -> Rows:
    source = of("partialMultiply")
    lengths = np.diff(blocks.read(source.file("directory"))["indptr"])
    for number, (block, table) in enumerate(_preferences(of)):
        slices = [(k, start) for k, (home, _, start, _) in enumerate(source.facts["slices"]) if home == number]
        sizes = [b - a for a, b in pairwise([*(block["indptr"][start] for _, start in slices), len(table)])]
        table = table.append_column("neighbours", pa.array(lengths[block["items"]]))
        yield table.append_column("slice", pa.array(np.repeat([k for k, _ in slices], sizes))).filter(
            block["weights"] != 0
        )


def _filters(of: Outputs) -> Rows:
    item_ids = _item_ids(of)
    for rule, paths in of("itemFiltering").files.items():
        for block in map(blocks.read, paths):
            size = len(block["items"])
            users = ids.as_kind(block.get("user_ids", pa.nulls(size)), text=True)
            yield pa.table({"user": users, "item": item_ids.take(block["items"]), "rule": pa.repeat(rule, size)})


VIEWS: dict[str, Callable[[Outputs], Rows]] = {
    "readRatings": _events,
    "itemIDIndex": _index,
    "toUserVectors": _user_vectors,
    "toItemVectors": _item_vectors,
    "normsAndTranspose": _weights,
    "pairwiseSimilarity": _partial_lists,
    "asMatrix": _matrix,
    "prePartialMultiply1": _matrix,
    "prePartialMultiply2": lambda of: (table for _, table in _preferences(of)),
    "partialMultiply": _pairings,
    "itemFiltering": _filters,
    "aggregateAndRecommend": lambda of: tables.read(of("aggregateAndRecommend").files["recommendations"]),
    "publish": lambda of: tables.read(of("publish").files["recommendations"]),
}
