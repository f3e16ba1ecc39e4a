"""partialMultiply: cut the user blocks into slices, and pair each with the similarity rows that it needs.

A slice's rows fit the memory budget however large the whole matrix is. Only their numbers are written.
"""

from functools import partial

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import tally
from itemcf_tasks.store.outputs import Result

SLICES = 8  # of all the users, at least, so that small data uses several cores too
SLICE_PREFERENCES = 100_000  # fewer are not worth a task


def run(step: Step) -> Result:
    rows, users = step.inputs["prePartialMultiply1"], step.inputs["prePartialMultiply2"]
    count = len(users.files["users"])
    needs = step.paths("needs", count)
    pair = partial(_pair, rows.file("directory"), step.settings.memory_bytes, -(-SLICES // count))
    spans = step.engine.map(pair, zip(users.files["users"], users.files["weights"], needs, strict=True))
    slices = [[block, part, *span] for block in range(count) for part, span in enumerate(spans[block])]
    return Result(
        {"SLICES": len(slices)}, rows.files | users.files | {"needs": needs}, users.facts | {"slices": slices}
    )


def _pair(directory: str, budget: int, least: int, task: tuple[str, str, str]) -> list[tuple[int, int]]:
    block, weights = blocks.read(task[0]), blocks.read(task[1])["weights"]
    indptr, row_bytes = block["indptr"], 8 * np.diff(blocks.read(directory)["indptr"])
    most = max(indptr[-1] / least * 1.2, SLICE_PREFERENCES)

    slices: dict[tuple[int, int], Array] = {}
    todo = [(0, len(block["ids"]))]
    while todo:
        start, stop = todo.pop()
        entries = slice(indptr[start], indptr[stop])
        items = block["items"][entries] if weights[entries].all() else block["items"][entries][weights[entries] != 0]
        needed = np.flatnonzero(tally(items, len(row_bytes))).astype(np.uint32)
        if stop - start <= 1 or (row_bytes[needed].sum() <= budget and entries.stop - entries.start <= most):
            slices[start, stop] = needed
        else:
            middle = int(np.clip(np.searchsorted(indptr, (entries.start + entries.stop) // 2), start + 1, stop - 1))
            todo += [(middle, stop), (start, middle)]
    blocks.write_parts(task[2], ({"items": needed} for needed in slices.values()))
    return list(slices)
