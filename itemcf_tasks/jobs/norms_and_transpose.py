"""normsAndTranspose: weigh the ratings for the measure, take each item's norms, and store the weights by user.

The matrix by user is cut by columns, into wider stripes than the matrix by item, so that one fits a task's memory.
Where the weights are a few small numbers, as stars are, each user's most popular items form a band.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.blocks import Block
from itemcf_tasks.artifacts.item_ratings import ItemNorms, ItemRatings, UserWeights, WeightedRatings
from itemcf_tasks.artifacts.stripes import Stripes
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.bands import Banded, count_past_bands, scatter_into_bands
from itemcf_tasks.kernels.batch import BAND_STEP, unit_of
from itemcf_tasks.kernels.sparse import Csr, offsets, scatter, split, tally
from itemcf_tasks.measures import ItemVectors, load_measure, norms_of, weights_of
from itemcf_tasks.settings.similarity import MeasureSettings
from itemcf_tasks.store import files

STRIPES_IN_WIDE_STRIPE = 16
# A user's band ends where fewer than one of this many items is likely to be theirs. Users' weights make cells slower.
CELLS_FOR_RATING = 24
CELLS_FOR_WEIGHTED_RATING = 7


@dataclass(frozen=True)
class StripeFacts(Block):
    """What a task has found out about its users and items."""

    lengths: Array  # (n_users,) the ratings of each user in the wide stripe
    counts: Array  # (n_items,)
    as_item: Array  # (n_items,)
    as_neighbour: Array  # (n_items,)


@dataclass(frozen=True)
class TransposeTask:
    ratings: ItemRatings
    stripes: range  # of the matrix by item
    settings: MeasureSettings
    target: str
    facts_target: str


def run(step: Step[MeasureSettings], ratings: ItemRatings) -> WeightedRatings:
    bounds = ratings.stripes.bounds
    head_stripes = bounds.index(ratings.head)
    cuts = _wide_stripe_cuts(np.array(ratings.ratings_per_stripe), head_stripes, step.settings)
    by_user = Stripes(files=step.paths("columns", len(cuts) - 1), bounds=[bounds[cut] for cut in cuts])
    tasks = [
        TransposeTask(ratings, range(start, stop), step.settings, by_user.files[number], step.path("facts", number))
        for number, (start, stop) in enumerate(pairwise(cuts))
    ]
    step.engine.map(_transpose, tasks)

    lengths = np.zeros(ratings.users.num_users, np.int64)
    norms = np.empty((3, bounds[-1]))
    for task, (start, stop) in zip(tasks, pairwise(by_user.bounds), strict=True):
        facts = StripeFacts.read(task.facts_target)
        lengths += facts.lengths
        norms[:, start:stop] = [facts.counts, facts.as_item, facts.as_neighbour]
        files.remove(task.facts_target)
    counts, as_item, as_neighbour = norms
    user_weights = np.asarray(load_measure(step.settings).user_weights(lengths), np.float64)
    if (user_weights == 1).all():
        user_weights = user_weights[:0]
    return WeightedRatings(
        by_item=ratings,
        by_user=by_user,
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
    first_item = by_item.bounds[task.stripes.start]
    lengths = np.zeros(task.ratings.users.num_users, np.int64)
    weighted = {}  # the stripes, by their first column
    norms = []
    for stripe in task.stripes:
        matrix = by_item.read(stripe)
        items = ItemVectors(matrix.indptr, matrix.values)
        weights = weights_of(items, measure)
        weighted[by_item.bounds[stripe] - first_item] = matrix._replace(values=weights)
        norms.append([items.counts, *norms_of(items, weights, measure)])
        lengths += tally(matrix.columns, len(lengths))
    counts, as_item, as_neighbour = np.concatenate(norms, axis=1, dtype=np.float64)
    StripeFacts(lengths.astype(np.uint32), counts, as_item, as_neighbour).write(task.facts_target)

    unit = unit_of([matrix.values for matrix in weighted.values()]) if first_item < task.ratings.head else None
    if unit:
        weighs_users = np.any(np.asarray(measure.user_weights(lengths)) != 1)
        widths = _band_widths(lengths, counts, CELLS_FOR_WEIGHTED_RATING if weighs_users else CELLS_FOR_RATING)
        by_user = _with_bands(weighted, widths, len(counts), unit)
    else:
        by_user = _without_bands(weighted, lengths, len(counts))
    UserWeights(*by_user.rest, by_user.band_indptr, by_user.cells, np.array([by_user.unit])).write(task.target)


def _without_bands(weighted: dict[int, Csr], lengths: Array, width: int) -> Banded:
    by_user = _empty_matrix(weighted, lengths, width)
    cursors = by_user.indptr.astype(np.uint64)
    for first_column, matrix in weighted.items():
        scatter(matrix, first_column, cursors, rows=by_user.columns, values=by_user.values)
    return Banded(by_user, np.empty(0, np.int64), np.empty(0, np.uint8), 1.0)


def _with_bands(weighted: dict[int, Csr], widths: Array, width: int, unit: float) -> Banded:
    rest_lengths = np.zeros_like(widths)
    for first_column, matrix in weighted.items():
        count_past_bands(matrix, first_column, widths, rest_lengths)
    rest = _empty_matrix(weighted, rest_lengths, width)
    by_user = Banded(rest, offsets(widths), np.zeros(widths.sum(), np.uint8), unit)
    cursors = rest.indptr.astype(np.uint64)
    for first_column, matrix in weighted.items():
        scatter_into_bands(matrix, first_column, cursors, by_user)
    return by_user


def _band_widths(lengths: Array, counts: Array, cells_for_rating: int) -> Array:
    """(n_users,) A user is taken to have each item in proportion to how many users have it."""
    chances = np.minimum.accumulate(counts)[BAND_STEP // 2 :: BAND_STEP] / max(counts.sum(), 1)
    steps = np.searchsorted(-chances, -1 / (cells_for_rating * np.maximum(lengths, 1)))
    return np.minimum(steps * BAND_STEP, len(counts))


def _empty_matrix(weighted: dict[int, Csr], lengths: Array, width: int) -> Csr:
    indptr = offsets(lengths)
    return Csr(
        indptr=indptr,
        columns=np.empty(indptr[-1], np.uint16 if width < 2**16 else np.uint32),
        values=np.empty(indptr[-1], np.result_type(*[matrix.values.dtype for matrix in weighted.values()])),
    )
