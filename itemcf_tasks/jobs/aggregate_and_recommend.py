"""aggregateAndRecommend: score the items for every user, and keep each user's best.

Reads the slices of users with their weighted items, the item-item weights, and the filters. An item's score for a user
is the sum, over the user's items, of how much that item counts times its weight to the candidate, plus the prior.
The `Ranker` drops what the filters forbid, keeps the best, and fills a short list with trending items.

One task takes one slice, and writes its lists as one Parquet file, under the original ids.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from itemcf_tasks.artifacts.filters import Filters
from itemcf_tasks.artifacts.preferences import Slice, Slices
from itemcf_tasks.artifacts.recommendations import Model, Recommendations
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.scoring import NO_REASON
from itemcf_tasks.ranking.ranker import Ranker
from itemcf_tasks.settings.ranking import ListSettings
from itemcf_tasks.store import tables


@dataclass(frozen=True)
class SliceTask:
    ranker: Ranker  # Tasks in one process share it, and with it the rows of weights that it has loaded.
    sliced: Slices
    users: Slice
    users_per_row_group: int
    target: str


@dataclass
class Totals:
    """What one task wrote."""

    users_served: int = 0
    rows: int = 0
    trending_rows: int = 0
    items_recommended: bytes = field(default=b"", repr=False)  # one bit for each item


def run(step: Step[ListSettings], sliced: Slices, filters: Filters | None) -> Recommendations:
    model = Model(
        weights=sliced.weights,
        preferences=sliced.preferences,
        filters=filters,
        count=step.settings.num_recommendations,
        allow_seen=step.settings.allow_seen,
    )
    ranker = Ranker(model)
    users_per_row_group = max(tables.GROUP_ROWS // min(model.count, model.index.size), 1)
    tasks = [
        SliceTask(ranker, sliced, users, users_per_row_group, target=tables.part(step.folder, number, step.key))
        for number, users in enumerate(sliced.slices)
    ]
    totals = step.engine.map(_recommend_slice, tasks)

    items_recommended = np.bitwise_or.reduce([np.frombuffer(part.items_recommended, np.uint8) for part in totals])
    return Recommendations(
        model=model,
        parts=[task.target for task in tasks],
        slices=sliced.slices,
        users_per_row_group=users_per_row_group,
        users_served=sum(part.users_served for part in totals),
        size=sum(part.rows for part in totals),
        trending=sum(part.trending_rows for part in totals),
        items_recommended=int(np.bitwise_count(items_recommended).sum()),
    )


def _recommend_slice(task: SliceTask) -> Totals:
    block, entry_weights = task.sliced.preferences.read_block(task.users.block)
    item_weights = task.ranker.item_weights(task.sliced.items_needed_by(task.users))
    totals = Totals()
    is_recommended = np.zeros(task.ranker.model.index.size, bool)

    def row_groups() -> Iterator[pa.Table]:
        users = range(task.users.start, task.users.stop)
        for rows, lists in task.ranker.rank(block, entry_weights, item_weights, users, task.users_per_row_group):
            is_recommended[lists.items] = True
            totals.users_served += int(np.count_nonzero(np.diff(lists.indptr)))
            totals.rows += len(lists.items)
            totals.trending_rows += int(np.count_nonzero(lists.reasons == NO_REASON))
            yield task.ranker.as_table(block, rows, lists)

    tables.write(task.target, row_groups())
    totals.items_recommended = np.packbits(is_recommended).tobytes()
    return totals
