"""asMatrix: merge each item's partial lists into its row of the similarity matrix, best first."""

from dataclasses import dataclass

from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.matrices import ItemItemMatrix, PartialLists
from itemcf_tasks.artifacts.stripes import Stripes
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.keys import floor_key
from itemcf_tasks.kernels.top_k import new_top_lists, offer_rows, ranked
from itemcf_tasks.settings.fields import Group


@dataclass(frozen=True)
class MergeTask:
    partial: PartialLists
    stripe: int
    target: str


def run(step: Step[Group], partial: PartialLists) -> ItemItemMatrix:
    # Past the head an item has only one list, so those stripes are used as they are.
    head_stripes = partial.lists.bounds.index(partial.head)
    paths = step.paths("rows", head_stripes) + partial.lists.files[head_stripes:]
    sizes = step.engine.map(_merge, [MergeTask(partial, stripe, target) for stripe, target in enumerate(paths)])
    stripes = Stripes(files=paths, bounds=partial.lists.bounds)
    return ItemItemMatrix(
        index=partial.index, stripes=stripes, entries=sum(sizes), longest_row=partial.neighbours_per_item
    )


def _merge(task: MergeTask) -> int:
    """Write the stripe if it is in the head, and return how many similarities it has."""
    partial = task.partial
    items = partial.lists.items_of(task.stripe)
    own_lists = partial.lists.read(task.stripe)
    if items.start >= partial.head:
        return len(own_lists.values)

    merged = new_top_lists(len(items), partial.neighbours_per_item, floor_key(float("-inf")))
    offer_rows(merged, own_lists)
    # Only this stripe and the less popular ones after it have offered anything to these items.
    for offered in map(blocks.read_matrix, partial.head_lists[task.stripe :]):
        offer_rows(merged, offered._replace(indptr=offered.indptr[items.start : items.stop + 1]))
    matrix = ranked(merged)
    blocks.write_matrix(task.target, matrix)
    return len(matrix.values)
