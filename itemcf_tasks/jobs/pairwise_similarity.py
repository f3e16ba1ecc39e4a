"""pairwiseSimilarity: compare all items that share a user, and keep each item's most similar.

Reads the weighted ratings, both by item and by user, and the items' norms. An item's dot products with all other
items are the sum of its users' rows. The measure turns each dot product and the two norms into a similarity, and the
best are kept at once, so no pair of items is ever stored.

One task takes one stripe of items, and goes through the matrix by user one wide stripe at a time. A pair that has an
item of the head, the few popular items that cause most of the work, is computed only once, by the task that has its
less popular item, and is offered to both items. So each task writes two things: the lists of its own items, and what
its items offer to the head. asMatrix merges those.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts import blocks
from itemcf_tasks.artifacts.item_ratings import ItemNorms, OwnPositions, WeightedRatings
from itemcf_tasks.artifacts.matrices import PartialLists
from itemcf_tasks.artifacts.stripes import Stripes
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.jobs.norms_and_transpose import item_vectors
from itemcf_tasks.jobs.step import Step
from itemcf_tasks.kernels.keys import floor_key
from itemcf_tasks.kernels.product import Terms
from itemcf_tasks.kernels.similarity import Candidates, Items, Norms, compare, new_scratch
from itemcf_tasks.kernels.sparse import Csr, stack
from itemcf_tasks.kernels.top_k import TopLists, new_top_lists, ranked
from itemcf_tasks.measures import compiled, load_measure, weights_of
from itemcf_tasks.settings.similarity import NeighbourSettings

# The bytes of the memory budget that one kept neighbour needs, in an item's own list and in a list of the head.
BYTES_PER_NEIGHBOUR = 32
BYTES_PER_HEAD_NEIGHBOUR = 64


@dataclass(frozen=True)
class StripeTask:
    ratings: WeightedRatings
    stripe: int
    settings: NeighbourSettings
    num_users: int
    count: int  # the neighbours to keep for each item
    head: int  # the items numbered below this form the head
    target: str  # for the lists of the stripe's own items
    head_target: str | None  # for what they offer to the head


def run(step: Step[NeighbourSettings], ratings: WeightedRatings) -> PartialLists:
    settings = step.settings
    users = ratings.by_item.users
    # As in Mahout, numUsers is handed over from toUserVectors. A run that starts at this phase is handed none.
    num_users = step.handed_counters.get("numUsers", users.num_users)
    if num_users != users.num_users:
        raise ItemcfError(
            f"numUsers is {num_users}, but this input has {users.num_users}: "
            "clear toUserVectors and its downstream tasks"
        )

    count = min(settings.max_similarities_per_item, users.index.size)
    head = ratings.by_item.head
    if head * count * BYTES_PER_HEAD_NEIGHBOUR > settings.memory_bytes:
        head = 0
    bounds = ratings.by_item.stripes.bounds
    lists = Stripes(files=step.paths("lists", len(bounds) - 1), bounds=bounds)
    head_lists = step.paths("head", len(lists)) if head else []
    tasks = [
        StripeTask(
            ratings=ratings,
            stripe=stripe,
            settings=settings,
            num_users=num_users,
            count=count,
            head=head,
            target=lists.files[stripe],
            head_target=head_lists[stripe] if head else None,
        )
        # Later stripes have more to compare with, so they start first, and the last tasks to end are short.
        for stripe in reversed(range(len(lists)))
    ]
    step.engine.map(_compare_stripe, tasks)
    return PartialLists(
        index=users.index, lists=lists, head_lists=head_lists, head=head, neighbours_per_item=count, pairs=ratings.pairs
    )


def _compare_stripe(task: StripeTask) -> None:
    comparison = StripeComparison(task)
    stripe_items = comparison.stripe_items
    batch_size = max(task.settings.memory_bytes // (BYTES_PER_NEIGHBOUR * task.count), 1)
    batches = [stripe_items[start : start + batch_size] for start in range(0, len(stripe_items), batch_size)]
    blocks.write_matrix(task.target, stack([comparison.best_neighbours(batch) for batch in batches]))
    if task.head_target:
        blocks.write_matrix(task.head_target, ranked(comparison.head_lists))


class StripeComparison:
    """Compares the items of one stripe with all items, and gathers in `head_lists` what they offer to the head."""

    def __init__(self, task: StripeTask) -> None:
        self.task = task
        self.stripe_items = task.ratings.by_item.stripes.items_of(task.stripe)
        self.floor = floor_key(task.settings.threshold)
        # These lists get one candidate at a time, so they have room for twice as many before they are cut.
        head_rows = min(self.stripe_items.stop, task.head)
        self.head_lists = new_top_lists(head_rows, task.count, self.floor, width=2 * task.count)

        measure = load_measure(task.settings)
        stored = ItemNorms.read(task.ratings.norms)
        constants = np.array(measure.constants(task.num_users), np.float64)
        self.norms = Norms(stored.as_item, stored.as_neighbour, constants)
        self.measure: Any = compiled(measure)

        # The stripe has a row for each item. Its columns are users, and its values are the factors on their rows.
        ratings = task.ratings.by_item.stripes.read(task.stripe)
        factors = weights_of(item_vectors(task.ratings.by_item, task.stripe, ratings), measure).astype(np.float64)
        if len(stored.user_weights):
            factors *= stored.user_weights.take(ratings.columns)
        self.item_users = ratings._replace(values=factors)

    def best_neighbours(self, items: range) -> Csr:
        """A row for each of these items of the stripe, with its best neighbours and their similarities."""
        task = self.task
        by_user = task.ratings.by_user
        item_lists = new_top_lists(len(items), task.count, self.floor)
        for wide_stripe in range(len(by_user)):
            candidates = by_user.items_of(wide_stripe)
            if items.start < task.head and candidates.start >= items.stop:
                continue  # These candidates are less popular, so their own tasks compute the pairs.
            is_two_way = candidates.start < task.head
            user_items = by_user.read(wide_stripe)
            compare(
                items=self._as_sums_of_users(items, user_items, only_below=is_two_way and items.start in candidates),
                candidates=Candidates(candidates.start, len(candidates), user_items.columns, user_items.values),
                norms=self.norms,
                measure=self.measure,
                is_two_way=is_two_way,
                item_lists=item_lists,
                candidate_lists=self._head_lists_from(candidates.start),
                scratch=new_scratch(len(candidates), task.count, is_two_way),
            )
        return ranked(item_lists)

    def _as_sums_of_users(self, items: range, user_items: Csr, only_below: bool) -> Items:
        """Each item as the sum of its users' rows. With `only_below`, a row ends where the item itself is in it."""
        first_row = items.start - self.stripe_items.start
        indptr = self.item_users.indptr[first_row : first_row + len(items) + 1]
        entries = slice(indptr[0], indptr[-1])
        users = self.item_users.columns[entries]
        stops = self._own_positions[entries].astype(np.int64) if only_below else user_items.indptr[1:].take(users)
        terms = Terms(starts=user_items.indptr.take(users), stops=stops, factors=self.item_users.values[entries])
        return Items(first=items.start, indptr=indptr - indptr[0], terms=terms)

    @cached_property
    def _own_positions(self) -> Array:
        return OwnPositions.read(self.task.ratings.own_positions[self.task.stripe]).positions

    def _head_lists_from(self, first_item: int) -> TopLists:
        lists = self.head_lists
        return TopLists(lists.keys[first_item:], lists.sizes[first_item:], lists.cuts[first_item:], lists.best)
