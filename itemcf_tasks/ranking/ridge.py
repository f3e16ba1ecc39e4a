"""Learns item-item weights by ridge regression, as EASE does, but only on the pairs that the similarity matrix kept.

X has a 1 where a user likes an item, and w is the user's weight. The weights B minimise

    the sum over users u and items j of  w(u) * (X(u,j) - (XB)(u,j))^2
    plus the sum over pairs (i,j) of  (ridge + 1.2 * m(i)) * B(i,j)^2

where m(i) is the weighted number of i's users. Each column j of B is a problem of its own, so any group of columns
can be solved alone. All the columns of a group are solved at once, by conjugate gradients.
"""

from collections.abc import Iterator

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.users import UserBlock
from itemcf_tasks.artifacts.weights import PairWeights
from itemcf_tasks.kernels.fitting import Likes, Pairs, add_gram, add_gram_product, add_weighted_counts
from itemcf_tasks.kernels.sparse import Csr, row_sums
from itemcf_tasks.measures import damped_user_weights
from itemcf_tasks.settings.similarity import FitSettings

RIDGE_PER_USER = 1.2


class RidgeProblem:
    """An array "at the pairs" has an element for each of the kept pairs."""

    def __init__(
        self, kept: Csr, first_item: int, columns: range, num_items: int, user_blocks: list[str], settings: FitSettings
    ) -> None:
        """`kept` has a row for each item from `first_item` on, and a column for each of the items in `columns`."""
        self.pairs = Pairs(first_item, np.append(kept.indptr, kept.indptr[-1]), kept.columns)
        self.row_lengths = np.diff(kept.indptr)
        self.columns = columns
        self.num_items = num_items
        self.user_blocks = user_blocks
        self.settings = settings

        self.user_weights = []
        likings = 0
        for block in map(UserBlock.read, user_blocks):
            lengths = row_sums(block.indptr, block.values > 0)
            self.user_weights.append(damped_user_weights(lengths, settings.user_damping))
            likings += lengths.sum()
        counts = np.zeros(num_items)
        for likes in self._likes():
            add_weighted_counts(likes, counts)
        # The weights are scaled so that the user of a typical rating counts 1, which is the unit of the ridge.
        scale = likings / counts.sum() if likings else 1.0
        self.user_weights = [weights * scale for weights in self.user_weights]
        self.row_counts = counts[first_item : first_item + len(self.row_lengths)] * scale
        self.row_penalties = settings.ridge + RIDGE_PER_USER * self.row_counts

    def solve(self) -> PairWeights:
        gram = self._gram()
        unfitted = self._divided(gram, self.row_counts + self.settings.ridge)
        return PairWeights(fitted=self._conjugate_gradients(gram), unfitted=unfitted)

    def solve_each_alone(self) -> PairWeights:
        """Each weight as if its row were the only one. That is nearly right for an item that has few users."""
        gram = self._gram()
        return PairWeights(
            fitted=self._divided(gram, self.row_counts + self.row_penalties),
            unfitted=self._divided(gram, self.row_counts + self.settings.ridge),
        )

    def _conjugate_gradients(self, gram: Array) -> Array:
        """Solve (X'WX + penalties) B = X'WX from B = 0, with the diagonal as the preconditioner."""
        columns = self.pairs.columns
        penalties = self._by_row(self.row_penalties)
        inverse_diagonal = self._by_row(1 / (self.row_counts + self.row_penalties))

        residual = gram
        solution = np.zeros(len(columns), np.float32)
        direction = np.zeros(len(columns), np.float32)
        previous_norms = np.zeros(len(self.columns))
        for _ in range(self.settings.fit_steps):
            preconditioned = residual * inverse_diagonal
            norms = self._by_column(residual * preconditioned)
            direction = (preconditioned + _ratio(norms, previous_norms).take(columns) * direction).astype(np.float32)
            del preconditioned
            product = self._gram_times(direction)
            product += penalties * direction
            step_sizes = _ratio(norms, self._by_column(direction * product)).take(columns)
            solution += step_sizes * direction
            residual -= step_sizes * product
            previous_norms = norms
        return solution

    def _gram(self) -> Array:
        """X'WX at the pairs."""
        width = len(self.columns)
        column_of = np.full(self.num_items, width, np.uint32)
        column_of[self.columns.start :: self.columns.step] = np.arange(width)
        gram = np.zeros(len(self.pairs.columns))
        marks = np.zeros(width + 1, bool)
        for likes in self._likes():
            add_gram(likes, self.pairs, column_of, marks, gram)
        return gram

    def _gram_times(self, values: Array) -> Array:
        """X'WXP at the pairs, where P has these values at the pairs."""
        product = np.zeros(len(values))
        scores = np.zeros(len(self.columns), np.float32)
        for likes in self._likes():
            add_gram_product(likes, self.pairs, values, scores, product)
        return product

    def _likes(self) -> Iterator[Likes]:
        for block, user_weights in zip(map(UserBlock.read, self.user_blocks), self.user_weights, strict=True):
            yield Likes(block.indptr, block.items, block.values, user_weights)

    def _by_row(self, row_values: Array) -> Array:
        """At the pairs, the value of each pair's row."""
        return np.repeat(row_values.astype(np.float32), self.row_lengths)

    def _divided(self, pair_values: Array, row_divisors: Array) -> Array:
        return np.divide(pair_values, self._by_row(row_divisors), dtype=np.float32)

    def _by_column(self, pair_values: Array) -> Array:
        """(n_columns,) the sum of each column's pairs."""
        return np.bincount(self.pairs.columns, pair_values, len(self.columns))


def _ratio(numerators: Array, denominators: Array) -> Array:
    """A column that is already solved has the denominator 0, and takes no step."""
    ratios = np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators > 1e-30)
    return ratios.astype(np.float32)
