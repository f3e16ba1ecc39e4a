"""prePartialMultiply1: check that no item is its own neighbour, and index the rows for scoring."""

from dataclasses import dataclass

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.matrices import Directory, IndexedMatrix, ItemItemMatrix
from itemcf_tasks.artifacts.stripes import Stripes
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import offsets, rows_of_entries
from itemcf_tasks.settings.fields import Group


@dataclass(frozen=True)
class CheckTask:
    stripes: Stripes
    stripe: int


def run(step: Step[Group], similarities: ItemItemMatrix) -> IndexedMatrix:
    tasks = [CheckTask(similarities.stripes, stripe) for stripe in range(len(similarities.stripes))]
    lengths = np.concatenate(step.engine.map(_checked_row_lengths, tasks))
    return IndexedMatrix(
        matrix=similarities,
        directory=Directory(offsets(lengths)).write(step.path("directory")),
        items_with_neighbours=int(np.count_nonzero(lengths)),
    )


def _checked_row_lengths(task: CheckTask) -> Array:
    matrix = task.stripes.read(task.stripe)
    items = rows_of_entries(matrix.indptr) + task.stripes.bounds[task.stripe]
    if (items.view(np.uint32) == matrix.columns).any():
        raise RuntimeError(f"{task.stripes.files[task.stripe]} has an item among its own neighbours")
    return np.diff(matrix.indptr).astype(np.uint32)
