"""The business rules: the second stage of ranking. They say which items a user may be given."""

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.filters import FileMatches, Filters, PairBlock
from itemcf_tasks.artifacts.preferences import ItemNumbers
from itemcf_tasks.kernels.lists import ItemsByUser, Rules
from itemcf_tasks.kernels.sparse import group


class BusinessRules:
    def __init__(self, filters: Filters, allow_seen: bool) -> None:
        self._filters = filters
        self._allow_seen = allow_seen
        self.is_allowed = np.full(filters.index.size, filters.allowed_items is None)
        if filters.allowed_items:
            for numbers in map(ItemNumbers.read, filters.allowed_items.files):
                self.is_allowed[numbers.items] = True

    def for_users(self, user_ids: pa.Array, fill: Array) -> Rules:
        """The rules as the kernel takes them. `fill` gives the order in which listed items fill a short list."""
        filters = self._filters
        listed_users, listed_items = _pairs_of(user_ids, filters.listed_pairs)
        if len(listed_items):
            listed_users, listed_items = self._once_each_in_order(listed_users, listed_items, fill)
        return Rules(
            allow_seen=self._allow_seen,
            has_filters=bool(filters.counters()),
            is_allowed=np.zeros_like(self.is_allowed) if filters.listed_pairs else self.is_allowed,
            excluded=_by_user(*_pairs_of(user_ids, filters.excluded_pairs), len(user_ids)),
            has_listed=filters.listed_pairs is not None,
            listed=_by_user(listed_users, listed_items, len(user_ids)),
        )

    def _once_each_in_order(self, users: Array, items: Array, fill: Array) -> tuple[Array, Array]:
        fill_rank = np.arange(len(self.is_allowed)) + len(fill)
        fill_rank[fill] = np.arange(len(fill))
        _, kept = np.unique(users.astype(np.int64) << 32 | fill_rank[items], return_index=True)
        return users[kept], items[kept]


def _pairs_of(user_ids: pa.Array, pairs: FileMatches | None) -> tuple[Array, Array]:
    """The pairs that belong to these users: each pair's position in `user_ids`, and its item."""
    users = [np.empty(0, np.uint32)]
    items = [np.empty(0, np.uint32)]
    if pairs and len(user_ids):
        hashes = ids.hashes(user_ids)
        for block in map(PairBlock.read, pairs.files):
            start = np.searchsorted(block.hashes, hashes.min())
            stop = np.searchsorted(block.hashes, hashes.max(), "right")
            positions = ids.find(block.user_ids[start:stop], user_ids)
            users.append(positions[positions >= 0].astype(np.uint32))
            items.append(block.items[start:stop][positions >= 0])
    return np.concatenate(users), np.concatenate(items)


def _by_user(users: Array, items: Array, num_users: int) -> ItemsByUser:
    indptr, order = group(users, num_users)
    return ItemsByUser(indptr, items[order])
