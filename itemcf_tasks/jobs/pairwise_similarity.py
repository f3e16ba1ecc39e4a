"""pairwiseSimilarity: compare all items that share a user, and keep each one's best.

A task takes one stripe of items past the column blocks, one block in memory at a time. A pair with an item of the head,
the few that cause most of the work, is computed once and offered both ways, so those items get several partial lists.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from itemcf_tasks.artifacts import blocks
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.jobs.norms_and_transpose import weigh
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.best import floor_key, new_lists, ranked, sift_buffer
from itemcf_tasks.kernels.product import Terms, new_workspace
from itemcf_tasks.kernels.similarity import Norms, compare, finisher, new_band
from itemcf_tasks.kernels.sparse import Csr, stack
from itemcf_tasks.measures import load_measure
from itemcf_tasks.settings import MEASURES, Settings
from itemcf_tasks.store.outputs import Output, Result


def run(step: Step) -> Result:
    weights, counted = step.inputs["normsAndTranspose"], step.inputs["toUserVectors"].counters["numUsers"]
    num_users = counted if step.num_users is None else step.num_users  # a run that skips phase 0 is handed none
    if num_users != counted:
        raise ItemcfError(
            f"numUsers is {num_users}, but this input has {counted}: clear toUserVectors and its downstream"
        )
    bounds = weights.facts["bounds"]
    count = min(step.settings.max_similarities_per_item, bounds[-1])
    head = weights.facts["head"] if weights.facts["head"] * count * 64 <= step.settings.memory_bytes else 0
    lists, mirrored = step.paths("lists", len(bounds) - 1), step.paths("mirrored", len(bounds) - 1 if head else 0)
    tasks = [(k, lists[k], mirrored[k] if head else None) for k in reversed(range(len(lists)))]
    step.engine.map(partial(_compare_stripe, weights, step.settings, num_users, count, head), tasks)
    return Result(
        {"COOCCURRENCES": weights.facts["pairs"], "PRUNED_COOCCURRENCES": 0},
        {"lists": lists, "mirrored": mirrored},
        {"bounds": bounds, "count": count, "head": head},
    )


def _compare_stripe(
    source: Output, settings: Settings, num_users: int, count: int, head: int, task: tuple[int, str, str | None]
) -> None:
    stripe, target, mirror_target = task
    first, last = source.facts["bounds"][stripe : stripe + 2]
    measure, table = load_measure(settings), blocks.read(source.file("norms"))
    norms = Norms(table["as_item"], table["as_neighbour"], np.array(measure.constants(num_users), np.float64))
    finish = finisher(measure.similarity, cached=settings.similarity_classname in MEASURES)
    indptr, users, weights = weigh(source, stripe, measure)[1]
    factors = weights * table["user_weights"].take(users) if len(table["user_weights"]) else weights.astype(np.float64)
    floor = floor_key(settings.threshold)
    mirrors = new_lists(min(last, head), count, floor, width=2 * count)

    def best_of(start: int, stop: int) -> Csr:
        rows, lists = indptr[start - first : stop - first + 1], new_lists(stop - start, count, floor)
        own = slice(rows[0], rows[-1])
        for path, (left, right) in zip(source.files["columns"], pairwise(source.facts["column_bounds"]), strict=True):
            mirror = left < head
            if start < head and left >= stop:  # those columns' own stripes offer these pairs
                continue
            block, work = blocks.read_matrix(path), new_workspace(right - left)
            if mirror and start < right:
                stops = blocks.read(source.files["places"][stripe])["places"][own].astype(np.int64)
            else:
                stops = block.indptr[1:].take(users[own])
            terms = Terms(block.indptr.take(users[own]), stops, factors[own])
            back = mirrors._replace(keys=mirrors.keys[left:], sizes=mirrors.sizes[left:], cuts=mirrors.cuts[left:])
            scratch = (work, new_band(right - left if mirror else 0), sift_buffer(count), np.empty(1, np.uint32))
            compare(
                rows - rows[0], terms, start, block, left, right - left, norms, finish, mirror, lists, back, *scratch
            )
        return ranked(lists)

    batch = max(settings.memory_bytes // (32 * count), 1)
    blocks.write_matrix(target, stack([best_of(at, min(at + batch, last)) for at in range(first, last, batch)]))
    if mirror_target:
        blocks.write_matrix(mirror_target, ranked(mirrors))
