"""normsAndTranspose: weigh the ratings for the measure, take each item's norms, and store the weights by user.

The matrix by user is cut by columns, into wider stripes than the matrix by item, so that one fits a task's memory.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.artifacts.item_ratings import ItemNorms, ItemRatings, OwnPositions, WeightedRatings
from itemcf_tasks.artifacts.stripes import Stripes
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import offsets, scatter, scatter_positions, split, tally
from itemcf_tasks.measures import ItemVectors, load_measure, norms_of, weights_of
from itemcf_tasks.settings.similarity import MeasureSettings

STRIPES_IN_WIDE_STRIPE = 16


@dataclass(frozen=True)
class WideStripe(Block):
    """The weights by user for some consecutive items, and those items' norms."""

    indptr: Array  # (n_users + 1,)
    columns: Array  # (n_ratings,) counted from the first of the items
    values: Array  # (n_ratings,)
    counts: Array  # (n_items,)
    as_item: Array  # (n_items,)
    as_neighbour: Array  # (n_items,)


@dataclass(frozen=True)
class TransposeTask:
    ratings: ItemRatings
    stripes: range  # of the matrix by item
    settings: MeasureSettings
    target: str
    position_targets: list[str]  # for all the stripes of the head


def run(step: Step[MeasureSettings], ratings: ItemRatings) -> WeightedRatings:
    bounds = ratings.stripes.bounds
    head_stripes = bounds.index(ratings.head)
    own_positions = step.paths("positions", head_stripes)
    cuts = _wide_stripe_cuts(np.array(ratings.ratings_per_stripe), head_stripes, step.settings)
    by_user = Stripes(files=step.paths("columns", len(cuts) - 1), bounds=[bounds[cut] for cut in cuts])
    tasks = [
        TransposeTask(ratings, range(start, stop), step.settings, target, own_positions)
        for (start, stop), target in zip(pairwise(cuts), by_user.files, strict=True)
    ]
    step.engine.map(_transpose, tasks)

    lengths = np.zeros(ratings.users.num_users, np.int64)
    norms = np.empty((3, bounds[-1]))
    for stripe, wide in enumerate(map(WideStripe.read, by_user.files)):
        lengths += np.diff(wide.indptr)
        norms[:, by_user.bounds[stripe] : by_user.bounds[stripe + 1]] = [wide.counts, wide.as_item, wide.as_neighbour]
    counts, as_item, as_neighbour = norms
    user_weights = np.asarray(load_measure(step.settings).user_weights(lengths), np.float64)
    if (user_weights == 1).all():
        user_weights = user_weights[:0]
    return WeightedRatings(
        by_item=ratings,
        by_user=by_user,
        own_positions=own_positions,
        norms=ItemNorms(counts, as_item, as_neighbour, user_weights).write(step.path("norms")),
        rated_items=int(np.count_nonzero(counts)),
        pairs=int(lengths @ (lengths + 1)) // 2,
    )


def _wide_stripe_cuts(sizes: Array, head_stripes: int, settings: MeasureSettings) -> list[int]:
    """The stripes by item at which each wide stripe starts. None lies partly in the head."""
    limit = min(STRIPES_IN_WIDE_STRIPE * settings.block_ratings, 2**31)
    head_cuts = split(sizes[:head_stripes], limit)
    tail_cuts = split(sizes[head_stripes:], limit)
    return head_cuts[:-1] + [head_stripes + cut for cut in tail_cuts]


def _transpose(task: TransposeTask) -> None:
    by_item = task.ratings.stripes
    measure = load_measure(task.settings)
    num_users = task.ratings.users.num_users
    lengths = np.zeros(num_users, np.int64)
    for stripe in task.stripes:
        lengths += tally(by_item.read(stripe).columns, num_users)
    indptr = offsets(lengths)
    first_item = by_item.bounds[task.stripes.start]
    width = by_item.bounds[task.stripes.stop] - first_item
    columns = np.empty(indptr[-1], np.uint16 if width < 2**16 else np.uint32)
    values = np.zeros(indptr[-1], np.float32)

    cursors = indptr.astype(np.uint64)
    norms = []
    for stripe in task.stripes:
        matrix = by_item.read(stripe)
        items = ItemVectors(matrix.indptr, matrix.values)
        weights = weights_of(items, measure)
        values = values.astype(np.promote_types(values.dtype, weights.dtype), copy=False)
        if stripe < len(task.position_targets):
            # An item of the head is compared only with what comes before it in each of its users' rows.
            positions = np.empty(len(matrix.columns), np.uint32)
            scatter_positions(matrix.columns, cursors.copy(), positions)
            OwnPositions(positions).write(task.position_targets[stripe])
        first_row = by_item.bounds[stripe] - first_item
        scatter(matrix._replace(values=weights), first_row, cursors, rows=columns, values=values)
        norms.append([items.counts, *norms_of(items, weights, measure)])

    counts, as_item, as_neighbour = np.concatenate(norms, axis=1, dtype=np.float64)
    WideStripe(indptr, columns, values, counts, as_item, as_neighbour).write(task.target)
