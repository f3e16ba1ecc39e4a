"""prePartialMultiply1: make the item-item weights that scoring uses, find what is trending, and index the rows.

Under a learned rule the weights are the fitted ones, scaled by the items' popularity and trend. Under any other rule
they are the similarities as they are.
"""

from dataclasses import dataclass

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.matrices import Directory, IndexedMatrix, ItemItemMatrix
from itemcf_tasks.artifacts.scoring import Calibration, Scoring
from itemcf_tasks.artifacts.stripes import Stripes
from itemcf_tasks.artifacts.users import UserBlock, UserVectors
from itemcf_tasks.artifacts.weights import FittedWeights, ScoringWeights
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.sparse import offsets, rows_of_entries
from itemcf_tasks.kernels.top_k import sorted_rows
from itemcf_tasks.ranking.scoring import load_rule
from itemcf_tasks.ranking.trend import Popularity, measure_popularity
from itemcf_tasks.settings.ranking import ScoringSettings
from itemcf_tasks.store import files


@dataclass(frozen=True)
class PopularityTask:
    users: UserVectors
    scoring: Scoring
    target: str


@dataclass(frozen=True)
class StripeTask:
    similarities: Stripes
    stripe: int
    fitted: FittedWeights | None
    scoring: Scoring
    popularity: str
    target: str


@dataclass(frozen=True)
class StripeSummary:
    lengths: Array  # of its rows
    best_weights: float  # the sum over its items of the item's users times its largest weight


def run(
    step: Step[ScoringSettings],
    similarities: ItemItemMatrix,
    fitted: FittedWeights | None,
    users: UserVectors,
    calibration: Calibration | None,
) -> ScoringWeights:
    scoring = Scoring.of(step.settings, users.meaning, calibration)
    rule = load_rule(scoring)
    popularity_task = PopularityTask(users, scoring, target=step.path("popularity"))
    if rule.needs_popularity:
        step.engine.map(_write_popularity, [popularity_task])

    stripes = similarities.stripes
    tasks = [
        StripeTask(stripes, stripe, fitted, scoring, popularity_task.target, target=step.path("weights", stripe))
        for stripe in range(len(stripes))
    ]
    summaries = step.engine.map(_prepare_stripe, tasks)
    lengths = np.concatenate([summary.lengths for summary in summaries])
    indexed = IndexedMatrix(
        matrix=similarities,
        directory=Directory(offsets(lengths)).write(step.path("directory")),
        items_with_neighbours=int(np.count_nonzero(lengths)),
    )
    weights = indexed
    if fitted:
        scaled = Stripes(files=[task.target for task in tasks], bounds=stripes.bounds)
        weights = indexed.model_copy(update={"matrix": similarities.model_copy(update={"stripes": scaled})})

    popularity = Popularity.read(popularity_task.target) if rule.needs_popularity else Popularity.of_nothing()
    typical_weight = sum(summary.best_weights for summary in summaries) / max(popularity.counts.sum(), 1)
    trending = rule.trending(popularity, typical_weight).write(step.path("trending"))
    files.remove(popularity_task.target)
    return ScoringWeights(matrix=weights, similarities=indexed, trending=trending, prior_scale=1.0)


def _write_popularity(task: PopularityTask) -> None:
    half_life = load_rule(task.scoring).half_life
    user_blocks = map(UserBlock.read, task.users.blocks)
    measure_popularity(user_blocks, task.users.index.size, task.scoring.events, half_life).write(task.target)


def _prepare_stripe(task: StripeTask) -> StripeSummary:
    similarities = task.similarities.read(task.stripe)
    items = np.array(task.similarities.items_of(task.stripe), np.uint32)
    if (items.take(rows_of_entries(similarities.indptr)) == similarities.columns).any():
        raise RuntimeError(f"{task.similarities.files[task.stripe]} has an item among its own neighbours")
    lengths = np.diff(similarities.indptr).astype(np.uint32)
    if task.fitted is None:
        return StripeSummary(lengths, best_weights=0.0)

    popularity = Popularity.read(task.popularity)
    fitted, unfitted = task.fitted.read_stripe(task.stripe)
    weights, largest = load_rule(task.scoring).item_weights(items, fitted, unfitted, popularity)
    blocks.write_matrix(task.target, sorted_rows(weights))
    return StripeSummary(lengths, best_weights=float(popularity.counts[items] @ largest.astype(np.float64)))
