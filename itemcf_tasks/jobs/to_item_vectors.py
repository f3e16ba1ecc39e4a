"""toItemVectors: the rating matrix by item, in stripes of consecutive items, with heavy users sampled down.

Sampling keeps the pairs with the largest seeded hash, so it depends on the ids and on nothing else.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.best import keep_largest
from itemcf_tasks.kernels.hashing import hash_pairs
from itemcf_tasks.kernels.sparse import Csr, compress, copy_runs, offsets, split, transpose
from itemcf_tasks.settings import Settings
from itemcf_tasks.store import files
from itemcf_tasks.store.outputs import Result

HEAD_ITEMS = 16384
STRIPES = 24
STRIPE_PAIRS = 5e7  # less work than this is not worth a task


def run(step: Step) -> Result:
    vectors, settings = step.inputs["toUserVectors"], step.settings
    users = vectors.files["users"]
    reach = min(vectors.facts["reach"], _user_limit(settings))
    head, bounds = _cut_stripes(blocks.read(vectors.file("items"))["counts"], reach, settings)
    turned, stripes = step.paths("turned", len(users)), step.paths("stripe", len(bounds) - 1)
    tasks = zip(users, offsets(np.array(vectors.facts["users"])).tolist(), turned, strict=False)
    liked = sum(step.engine.map(partial(_turn, vectors.file("index"), bounds, settings), tasks))
    sizes = step.engine.map(partial(_gather, turned, bounds, settings), enumerate(stripes))
    for path in turned:
        files.remove(path)
    return Result(
        {"USER_RATINGS_USED": sum(sizes), "USER_RATINGS_NEGLECTED": liked - sum(sizes)},
        {"stripes": stripes, "items": vectors.files["items"]},
        {"bounds": bounds, "sizes": sizes, "head": head, "users": vectors.counters["numUsers"]}
        | {"is_timed": vectors.facts["is_timed"]},
    )


def _user_limit(settings: Settings) -> int:
    limit = settings.max_prefs_per_user_in_item_similarity
    return min(limit, settings.max_prefs_in_item_similarity or limit)


def _cut_stripes(counts: Array, reach: float, settings: Settings) -> tuple[int, list[int]]:
    """How many items form the head, and the stripes' bounds.

    The head is the few items that have most of the ratings, if there are such. Nearly all the work is among them,
    so it pays to compare them once for both directions.
    """
    most_rows, total = max(settings.memory_bytes // 16384, 4), counts.sum()
    head = min(int((counts > counts.mean()).sum()), HEAD_ITEMS, most_rows * 4)
    head = head if counts[:head].sum() > total / 2 else 0
    limit = min(settings.block_ratings, max(total / STRIPES, STRIPE_PAIRS / reach))
    return head, split(counts[:head], limit, most_rows)[:-1] + [
        head + b for b in split(counts[head:], limit, most_rows)
    ]


def _turn(index: str, bounds: list[int], settings: Settings, task: tuple[str, int, str]) -> int:
    path, first_user, target = task
    block = blocks.read(path)
    matrix = compress(Csr(block["indptr"], block["items"], block["values"]), block["values"] != 0)
    liked, lots = len(matrix.values), np.empty(0, np.uint64)
    if settings.max_prefs_in_item_similarity or np.diff(matrix.indptr).max(initial=0) > _user_limit(settings):
        drawn, item_hashes = np.empty(liked, np.uint64), ids.hashes(blocks.read(index)["ids"])
        hash_pairs(matrix.indptr, matrix.columns, ids.hashes(block["ids"]), item_hashes, settings.random_seed, drawn)
        keep = keep_largest(matrix.indptr, drawn, _user_limit(settings))
        matrix = compress(matrix, keep)
        if settings.max_prefs_in_item_similarity:  # items are sampled by the same lots, once they are whole
            lots = transpose(matrix._replace(values=drawn[keep]), bounds[-1]).values
    by_item = transpose(matrix, bounds[-1], first_user)

    def part(start: int, stop: int) -> Block:
        lengths, entries = np.diff(by_item.indptr[start : stop + 1]), slice(*by_item.indptr[[start, stop]])
        rows = np.flatnonzero(lengths).astype(np.uint32)
        arrays = {"columns": by_item.columns[entries], "values": by_item.values[entries], "lots": lots[entries]}
        return {"rows": rows, "lengths": lengths[rows].astype(np.uint32)} | arrays

    blocks.write_parts(target, (part(*span) for span in pairwise(bounds)))
    return liked


def _gather(turned: list[str], bounds: list[int], settings: Settings, task: tuple[int, str]) -> int:
    stripe, target = task
    parts = [blocks.read(path, stripe) for path in turned]
    counts = np.zeros(bounds[stripe + 1] - bounds[stripe], np.int64)
    for part in parts:
        counts[part["rows"]] += part["lengths"]
    indptr, limit = offsets(counts), settings.max_prefs_in_item_similarity
    whole = {
        name: np.empty(indptr[-1], parts[0][name].dtype) for name in ["columns", "values"] + ["lots"] * bool(limit)
    }
    cursors = indptr.copy()
    for part in parts:
        lengths = part["lengths"].astype(np.int64)
        for name, array in whole.items():
            copy_runs(part[name], offsets(lengths)[:-1], lengths, array, cursors[part["rows"]])
        cursors[part["rows"]] += lengths
    matrix = Csr(indptr, whole["columns"], whole["values"])
    matrix = compress(matrix, keep_largest(indptr, whole["lots"], limit)) if limit else matrix
    blocks.write_matrix(target, matrix)
    return len(matrix.values)
