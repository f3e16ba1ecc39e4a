"""fitWeights: learn a weight for each pair of the similarity matrix, by ridge regression on the users' vectors.

Plain similarities count the same evidence many times over: ten films of one series all vouch for the eleventh. The
learned weights are those that best predict each item from the others, so such items share their credit.

One task takes a group of the matrix's columns and goes through all the users, so tasks exchange nothing.
"""

import math
from dataclasses import dataclass

import numpy as np

from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.matrices import ItemItemMatrix
from itemcf_tasks.artifacts.users import UserVectors
from itemcf_tasks.artifacts.weights import FittedWeights, PairWeights
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import Csr, keep_entries, stack
from itemcf_tasks.ranking.ridge import RidgeProblem
from itemcf_tasks.settings.similarity import FitSettings

BYTES_PER_PAIR = 48
RATINGS_WORTH_TWO_TASKS = 200_000
RATINGS_PER_TASK = 15_000_000
MOST_GROUPS_FOR_SPEED = 8  # Every group reads all the users, so more would gain little.


@dataclass(frozen=True)
class GroupTask:
    similarities: ItemItemMatrix
    user_blocks: list[str]
    columns: range  # Taking every so many gives each group its share of the popular items.
    settings: FitSettings
    target: str  # gets a PairWeights for each stripe


def run(step: Step[FitSettings], similarities: ItemItemMatrix, users: UserVectors) -> FittedWeights:
    count = _group_count(similarities, users.ratings, step.settings)
    groups = step.paths("fitted", count)
    tasks = [
        GroupTask(similarities, users.blocks, range(group, similarities.index.size, count), step.settings, target)
        for group, target in enumerate(groups)
    ]
    negative = sum(step.engine.map(_fit_group, tasks))
    return FittedWeights(similarities=similarities, groups=groups, negative=negative)


def _group_count(similarities: ItemItemMatrix, ratings: int, settings: FitSettings) -> int:
    for_memory = math.ceil(similarities.entries * BYTES_PER_PAIR / settings.memory_bytes)
    for_speed = min(math.ceil(ratings / RATINGS_PER_TASK), MOST_GROUPS_FOR_SPEED)
    count = max(for_memory, for_speed)
    if ratings > RATINGS_WORTH_TWO_TASKS:
        count += count % 2  # Cores come in even numbers.
    return min(count, similarities.index.size)


def _fit_group(task: GroupTask) -> int:
    """Write the weights of the group's columns, and return how many are negative."""
    stripes = task.similarities.stripes
    pairs = stack([_in_columns(matrix, task.columns) for _, matrix in stripes.matrices()])
    fitted, unfitted = RidgeProblem(pairs, task.columns, task.user_blocks, task.settings).solve()
    stripe_starts = pairs.indptr[stripes.bounds[1:-1]]
    blocks.write_parts(
        task.target, map(PairWeights, np.split(fitted, stripe_starts), np.split(unfitted, stripe_starts))
    )
    return int(np.count_nonzero(fitted < 0))


def _in_columns(matrix: Csr, columns: range) -> Csr:
    """The entries that are in these columns, which are then numbered from 0."""
    positions, groups = np.divmod(matrix.columns, np.uint32(columns.step))
    return keep_entries(matrix._replace(columns=positions), groups == columns.start)
