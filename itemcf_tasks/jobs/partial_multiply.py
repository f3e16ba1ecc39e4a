"""partialMultiply: cut the blocks of users into slices, and pair each slice with the rows of weights that it needs.

A slice's rows fit the memory budget, however large the whole matrix is. Only the rows' numbers are written.
"""

import math
from dataclasses import dataclass

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.preferences import ItemNumbers, Preferences, Slice, Slices
from itemcf_tasks.artifacts.weights import ScoringWeights
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import tally
from itemcf_tasks.settings.running import Budget

FEWEST_SLICES = 8  # Small data should use several cores too.
FEWEST_ENTRIES_IN_SLICE = 100_000  # Fewer are not worth a task.
BYTES_PER_WEIGHT = 8


@dataclass(frozen=True)
class SliceTask:
    weights: ScoringWeights
    preferences: Preferences
    block: int
    memory_bytes: int
    target: str  # gets the needed items of each slice


def run(step: Step[Budget], weights: ScoringWeights, preferences: Preferences) -> Slices:
    needed_items = step.paths("needs", len(preferences.blocks))
    tasks = [
        SliceTask(weights, preferences, block, step.settings.memory_bytes, target)
        for block, target in enumerate(needed_items)
    ]
    slices = [users for of_block in step.engine.map(_slice_block, tasks) for users in of_block]
    return Slices(weights=weights, preferences=preferences, slices=slices, needed_items=needed_items)


def _slice_block(task: SliceTask) -> list[Slice]:
    """Halve the block's range of users until every part is small enough."""
    block, entries = task.preferences.read_packed_block(task.block)
    row_bytes = BYTES_PER_WEIGHT * np.diff(task.weights.matrix.row_starts())
    slices_per_block = math.ceil(FEWEST_SLICES / len(task.preferences.blocks))
    # The halves of a range are never quite equal, and the margin keeps the larger from being halved once more.
    most_entries = max(1.2 * block.indptr[-1] / slices_per_block, FEWEST_ENTRIES_IN_SLICE)

    slices: list[Slice] = []
    needs: list[ItemNumbers] = []
    ranges_left = [(0, len(block.ids))]
    while ranges_left:
        start, stop = ranges_left.pop()
        first_entry = block.indptr[start]
        last_entry = block.indptr[stop]
        needed = _scoring_items(
            block.items[first_entry:last_entry], entries.weights[first_entry:last_entry], len(row_bytes)
        )
        fits = row_bytes[needed].sum() <= task.memory_bytes and last_entry - first_entry <= most_entries
        if fits or stop - start <= 1:
            slices.append(Slice(block=task.block, part=len(slices), start=start, stop=stop))
            needs.append(ItemNumbers(needed))
        else:
            middle_user = np.searchsorted(block.indptr, (first_entry + last_entry) // 2)
            middle = int(np.clip(middle_user, start + 1, stop - 1))
            ranges_left += [(middle, stop), (start, middle)]
    blocks.write_parts(task.target, needs)
    return slices


def _scoring_items(items: Array, weights: Array, num_items: int) -> Array:
    """The distinct items that have a weight, in order."""
    if not weights.all():
        items = items[weights != 0]
    return np.flatnonzero(tally(items, num_items)).astype(np.uint32)
