"""Takes a score apart into what each of the user's items added."""

from dataclasses import dataclass

import numpy as np

from itemcf_tasks.kernels.sparse import Csr
from itemcf_tasks.lookup.requests import Visitor
from itemcf_tasks.ranking.ranker import Ranker


@dataclass(frozen=True)
class Part:
    item: int | None  # the number of one of the user's items, or None for the prior
    weight: float
    similarity: float
    share: float


def parts_of_score(ranker: Ranker, visitor: Visitor, item: int) -> list[Part]:
    """The shares add up to the item's score. There are none for an item that the rule does not score."""
    terms = _terms(ranker, visitor, item)
    total = sum(weight * similarity for _, weight, similarity in terms)
    factor = 1.0
    if ranker.rule.takes_mean:
        if len(terms) < 2:
            return []
        factor /= sum(abs(similarity) for _, _, similarity in terms) or 1
    if ranker.rule.needs_positive_score and total <= 0:
        return []
    boosts = ranker.business_rules.boosts
    if len(boosts) and total > 0:
        factor *= float(boosts[item])
    parts = [Part(source, weight, similarity, weight * similarity * factor) for source, weight, similarity in terms]
    return sorted(parts, key=lambda part: -part.share)


def _terms(ranker: Ranker, visitor: Visitor, item: int) -> list[tuple[int | None, float, float]]:
    """Each term's source, and the two numbers whose product it is."""
    own_items = visitor.block.items
    weights = visitor.entries.weights
    item_weights = ranker.item_weights(own_items[weights != 0])
    terms: list[tuple[int | None, float, float]] = []
    for entry in np.flatnonzero(weights):
        similarity = _value_at(item_weights.matrix, item_weights.row_of[own_items[entry]], item)
        if similarity is not None:
            terms.append((int(own_items[entry]), float(weights[entry]), similarity))
    if len(visitor.entries.own_scores):
        for own_score in visitor.entries.own_scores[(own_items == item) & (visitor.entries.own_scores > 0)]:
            terms.append((item, float(own_score), float(ranker.own_factors[item])))
    prior = _value_at(item_weights.matrix, row=len(item_weights.matrix.indptr) - 2, column=item)
    if prior is not None:
        terms.append((None, 1.0, prior))
    return terms


def _value_at(matrix: Csr, row: int, column: int) -> float | None:
    entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
    found = matrix.values[entries][matrix.columns[entries] == column]
    return float(found[0]) if len(found) else None
