"""The business rules: the second stage of ranking. They say which items a user may be given, and how many of a kind."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.filters import FileMatches, Filters, ItemRules, PairBlock
from itemcf_tasks.artifacts.preferences import ItemNumbers
from itemcf_tasks.kernels.rules import Groups, ItemsByUser, Rules
from itemcf_tasks.kernels.scoring import Histories
from itemcf_tasks.kernels.sparse import group, ranks_of_entries, row_sums, rows_of_entries
from itemcf_tasks.ranking.metrics import is_in, pair_keys

Pairs = tuple[Array, Array]  # each pair's user, as a position in the users at hand, and its item
_NO_ITEMS = np.empty(0, np.uint32)


class BusinessRules:
    def __init__(self, filters: Filters, kept_files: int | None = 0) -> None:
        self._filters = filters
        self._read_pairs = lru_cache(kept_files)(PairBlock.read)
        self.has_item_rules = filters.has_item_rules
        self.is_allowed = np.full(filters.index.size, filters.allowed_items is None)
        self.is_allowed[_items_in(filters.allowed_items)] = True
        self.is_allowed[_items_in(filters.excluded_items)] = False
        self.boosts = np.empty(0, np.float32)
        self._groups = Groups(np.empty(0, np.int64), _NO_ITEMS, np.empty(0, np.int32))
        if filters.item_rules:
            item_rules = ItemRules.read(filters.item_rules)
            self.is_allowed[item_rules.closed_items] = False
            self.boosts = item_rules.boosts
            self._groups = Groups(item_rules.group_indptr, item_rules.groups, item_rules.limits)

    def preload(self) -> None:
        for pairs in filter(None, [self._filters.excluded_pairs, self._filters.listed_pairs]):
            for path in pairs.files:
                self._read_pairs(path)

    def for_anyone(self, num_users: int, allow_seen: bool) -> Rules:
        """The rules that do not depend on who the user is, as the kernel takes them."""
        no_pairs = ItemsByUser(np.zeros(num_users + 1, np.int64), _NO_ITEMS)
        return Rules(
            allow_seen=allow_seen,
            has_filters=self.has_item_rules,
            is_allowed=self.is_allowed,
            excluded=no_pairs,
            has_listed=False,
            listed=no_pairs,
            boosts=self.boosts,
            groups=self._groups,
        )

    def for_visitor(self, user_id: pa.Array, allow_seen: bool) -> Rules:
        """For someone who is on no list of allowed pairs, such as the owner of a basket."""
        return self._with_excluded(self.for_anyone(1, allow_seen), user_id)

    def for_users(
        self, user_ids: pa.Array, histories: Histories, fill: Array, allow_seen: bool, only_seen: bool
    ) -> Rules:
        """All the rules for these users. `fill` gives the order in which listed items fill a short list."""
        rules = self._with_excluded(self.for_anyone(len(user_ids), allow_seen), user_ids)
        listed = self._pairs_of(user_ids, self._filters.listed_pairs) if self._filters.listed_pairs else None
        if only_seen:
            listed = _seen_pairs(histories, among=listed)
        if listed is None:
            return rules
        return rules._replace(
            has_filters=True,
            is_allowed=np.zeros_like(self.is_allowed),
            has_listed=True,
            listed=_by_user(self._allowed_once_each(listed, fill), len(user_ids)),
        )

    def usable_fill(self, fill: Array, most_of_a_kind: int) -> Array:
        """The fill without the items that no list can reach, because so many in the same groups come before them.

        Without this, a list that its groups keep from being filled would be offered the whole catalogue.
        """
        if not len(self._groups.limits):
            return fill
        # Sums of random numbers tell sets of groups apart.
        marks = np.random.default_rng(0).random(len(self._groups.limits))
        kinds, kind_of = np.unique(row_sums(self._groups.indptr, marks[self._groups.groups])[fill], return_inverse=True)
        indptr, by_kind = group(kind_of.astype(np.uint32), len(kinds))
        return fill[np.sort(by_kind[ranks_of_entries(indptr) <= most_of_a_kind])]

    def _with_excluded(self, rules: Rules, user_ids: pa.Array) -> Rules:
        if not self._filters.excluded_pairs:
            return rules
        excluded = self._pairs_of(user_ids, self._filters.excluded_pairs)
        return rules._replace(has_filters=True, excluded=_by_user(excluded, len(user_ids)))

    def _pairs_of(self, user_ids: pa.Array, pairs: FileMatches) -> Pairs:
        return _pairs_in(user_ids, map(self._read_pairs, pairs.files))

    def _allowed_once_each(self, pairs: Pairs, fill: Array) -> Pairs:
        """The pairs whose items are allowed, in the order of the fill."""
        users, items = pairs
        users = users[self.is_allowed[items]]
        items = items[self.is_allowed[items]]
        fill_rank = np.arange(len(self.is_allowed)) + len(fill)
        fill_rank[fill] = np.arange(len(fill))
        _, kept = np.unique(pair_keys(users, fill_rank[items]), return_index=True)
        return users[kept], items[kept]


def _items_in(matches: FileMatches | None) -> Array:
    if not matches:
        return _NO_ITEMS
    return np.concatenate([_NO_ITEMS, *(ItemNumbers.read(path).items for path in matches.files)])


def _pairs_in(user_ids: pa.Array, blocks: Iterable[PairBlock]) -> Pairs:
    users = [_NO_ITEMS]
    items = [_NO_ITEMS]
    if len(user_ids):
        hashes = ids.hashes(user_ids)
        for block in blocks:
            start = np.searchsorted(block.hashes, hashes.min())
            stop = np.searchsorted(block.hashes, hashes.max(), "right")
            positions = ids.find(block.user_ids[start:stop], user_ids)
            users.append(positions[positions >= 0].astype(np.uint32))
            items.append(block.items[start:stop][positions >= 0])
    return np.concatenate(users), np.concatenate(items)


def _seen_pairs(histories: Histories, among: Pairs | None) -> Pairs:
    """The items that the users have had, without those that they disliked or sent back."""
    entries = slice(histories.indptr[0], histories.indptr[-1])
    users = rows_of_entries(histories.indptr).astype(np.uint32)
    items = histories.items[entries]
    is_kept = histories.weights[entries] != 0
    if len(histories.own_scores):
        is_kept |= histories.own_scores[entries] > 0
    if len(histories.is_seen):
        is_kept &= histories.is_seen[entries]
    if among is not None:
        is_kept &= is_in(pair_keys(users, items), np.sort(pair_keys(*among)))
    return users[is_kept], items[is_kept]


def _by_user(pairs: Pairs, num_users: int) -> ItemsByUser:
    users, items = pairs
    indptr, order = group(users, num_users)
    return ItemsByUser(indptr, items[order])
