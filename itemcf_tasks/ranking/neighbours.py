"""Applies the business rules to items' neighbours."""

import numpy as np

from itemcf_tasks.kernels.scoring import Histories
from itemcf_tasks.kernels.sparse import Csr
from itemcf_tasks.ranking.lists import Room, rank, summed_rows, wanted_lists
from itemcf_tasks.ranking.rules import BusinessRules
from itemcf_tasks.ranking.scoring import NOTHING


def allowed_neighbours(similarities: Csr, business_rules: BusinessRules, room: Room | None = None) -> Csr:
    """The rows as the rules leave them. Each is ranked as the list of a visitor who has just that row's item."""
    rows = len(similarities.indptr) - 1
    if not business_rules.has_item_rules or not len(similarities.columns):
        return similarities
    visitors = np.arange(rows, dtype=np.uint32)
    histories = Histories(
        indptr=np.arange(rows + 1),
        items=visitors,
        weights=np.ones(rows, np.float32),
        is_seen=np.empty(0, bool),
        own_scores=NOTHING,
    )
    with_empty_prior = similarities._replace(indptr=np.append(similarities.indptr, similarities.indptr[-1]))
    item_weights = summed_rows(visitors, with_empty_prior)
    rules = business_rules.for_anyone(rows, allow_seen=True)
    longest = int(np.diff(similarities.indptr).max())
    wanted = wanted_lists(longest, rules, fill=visitors[:0], needs_positive_score=False, has_reasons=False)
    [lists] = rank(histories, item_weights, rules, wanted, batch_size=rows, room=room)
    return Csr(lists.indptr, lists.items, lists.scores)
