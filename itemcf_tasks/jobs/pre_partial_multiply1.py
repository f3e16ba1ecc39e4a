"""prePartialMultiply1: check that no item is its own neighbour, and index the rows for scoring.

The rows themselves need no change. The directory says where each starts, as if the stripes were one file.
"""

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import offsets
from itemcf_tasks.store.outputs import Result


def run(step: Step) -> Result:
    matrix = step.inputs["asMatrix"]
    bounds = matrix.facts["bounds"]
    lengths = np.concatenate(step.engine.map(_checked_lengths, zip(matrix.files["rows"], bounds, strict=False)))
    directory = blocks.write(step.path("directory"), {"indptr": offsets(lengths), "bounds": np.array(bounds)})
    return Result({"ITEMS_WITH_NEIGHBOURS": int(np.count_nonzero(lengths))}, matrix.files | {"directory": [directory]})


def _checked_lengths(task: tuple[str, int]) -> Array:
    path, first = task
    indptr, neighbours, _ = blocks.read_matrix(path)
    lengths = np.diff(indptr)
    if (np.repeat(np.arange(first, first + len(lengths), dtype=np.uint32), lengths) == neighbours).any():
        raise RuntimeError(f"{path} has an item among its own neighbours")
    return lengths.astype(np.uint32)
