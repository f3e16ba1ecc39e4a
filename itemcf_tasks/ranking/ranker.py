"""Turns histories into lists, by joining the three stages. The last job and the look-ups both rank through this."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.filters import Filters
from itemcf_tasks.artifacts.preferences import EntryWeights, Trending
from itemcf_tasks.artifacts.recommendations import Model
from itemcf_tasks.artifacts.users import UserBlock
from itemcf_tasks.kernels.keys import floor_key
from itemcf_tasks.kernels.lists import ItemsByUser, Lists, Rules, Scratch, make_lists
from itemcf_tasks.kernels.product import Terms, new_workspace
from itemcf_tasks.kernels.scoring import NO_REASON, NOT_CHOSEN, Histories, ItemWeights
from itemcf_tasks.kernels.sparse import ranks_of_entries, rows_of_entries
from itemcf_tasks.kernels.top_k import new_key_buffer
from itemcf_tasks.ranking.rows import RowReader
from itemcf_tasks.ranking.rules import BusinessRules

PRIOR_ITEMS = 100
_SOURCES = pa.array(["similar", "trending"])


class Ranker:
    def __init__(self, model: Model, keep_open: bool = False) -> None:
        self.model = model
        self.item_ids = model.index.ids()
        self.rules = BusinessRules(model.filters or Filters(index=model.index), model.allow_seen)

        trending = Trending.read(model.preferences.trending)
        self._fill = trending.items[self.rules.is_allowed[trending.items]]
        prior_scale = np.float32(model.preferences.prior_scale)
        prior_size = PRIOR_ITEMS if prior_scale else 0
        prior = trending.items[:prior_size], trending.shares[:prior_size] * prior_scale
        self._rows = RowReader(model.weights, last_row=prior, keep_open=keep_open)

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        """Spark ships only the model, and each executor loads the arrays for itself."""
        return Ranker, (self.model,)

    def item_weights(self, items: Array) -> ItemWeights:
        """The rows of these items, which are distinct and in order, and perhaps of others."""
        row_of = np.arange(len(self.item_ids), dtype=np.uint32)
        if self._rows.is_most_of_matrix(items):
            matrix = self._rows.all_rows()
        else:
            matrix = self._rows.rows(items)
            row_of[items] = np.arange(len(items))
        takes_mean = self.model.preferences.takes_mean
        magnitudes = np.abs(matrix.values if takes_mean else matrix.values[:0])
        return ItemWeights(row_of, matrix, takes_mean, magnitudes, np.ones_like(magnitudes))

    def rank(
        self, block: UserBlock, entries: EntryWeights, item_weights: ItemWeights, users: range, batch_size: int
    ) -> Iterator[tuple[range, Lists]]:
        """The lists of some of a block's users, a batch at a time. There is one batch even if there are no users."""
        count = min(self.model.count, len(self.item_ids))
        rules = self.rules.for_users(block.ids[users.start : users.stop], self._fill)
        most_terms = int(block.indptr[users.stop] - block.indptr[users.start]) + len(users)
        scratch = _new_scratch(rules.is_allowed, most_terms, count, item_weights.takes_mean)
        for start in range(0, max(len(users), 1), batch_size):
            batch = users[start : start + batch_size]
            size = len(batch) * count
            lists = Lists(
                indptr=np.empty(len(batch) + 1, np.int64),
                items=np.empty(size, np.uint32),
                scores=np.empty(size, np.float32),
                reasons=np.empty(size, np.int64),
            )
            make_lists(
                histories=Histories(block.indptr[batch.start : batch.stop + 1], block.items, entries.weights),
                item_weights=item_weights,
                floor=floor_key(float("-inf")),
                rules=_from_user(rules, start),
                fill=self._fill,
                count=count,
                scratch=scratch,
                lists=lists,
            )
            size = lists.indptr[-1]
            yield batch, Lists(lists.indptr, lists.items[:size], lists.scores[:size], lists.reasons[:size])

    def as_table(self, block: UserBlock, users: range, lists: Lists) -> pa.Table:
        """The lists as rows of the published table."""
        is_trending = lists.reasons == NO_REASON
        reason_items = block.items[lists.reasons] if len(block.items) else lists.items
        columns = {
            "user": block.ids[users.start : users.stop].take(rows_of_entries(lists.indptr)),
            "item": self.item_ids.take(lists.items),
            "score": lists.scores,
            "rank": ranks_of_entries(lists.indptr),
            "because": self.item_ids.take(pa.array(reason_items, mask=is_trending)),
            "source": _SOURCES.take(is_trending.view(np.int8)),
        }
        return pa.table(columns)


def _from_user(rules: Rules, first: int) -> Rules:
    return rules._replace(
        excluded=ItemsByUser(rules.excluded.indptr[first:], rules.excluded.items),
        listed=ItemsByUser(rules.listed.indptr[first:], rules.listed.items),
    )


def _new_scratch(is_allowed: Array, most_terms: int, count: int, takes_mean: bool) -> Scratch:
    return Scratch(
        work=new_workspace(len(is_allowed)),
        is_open=is_allowed.copy(),
        rank_of=np.full(len(is_allowed), NOT_CHOSEN, np.int32),
        terms=Terms(np.zeros(most_terms, np.int64), np.zeros(most_terms, np.int64), np.empty(most_terms)),
        unit_factors=np.ones(most_terms if takes_mean else 0),
        keys=new_key_buffer(count),
        largest_shares=np.empty(count),
    )
