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
from itemcf_tasks.kernels.fitting import Likes, add_gram, add_gram_product
from itemcf_tasks.kernels.sparse import Csr, keep_entries
from itemcf_tasks.measures import damped_user_weights
from itemcf_tasks.settings.similarity import FitSettings

RIDGE_PER_USER = 1.2


class RidgeProblem:
    """An array "at the pairs" has an element for each entry of `pairs`."""

    def __init__(self, pairs: Csr, targets: range, user_blocks: list[str], settings: FitSettings) -> None:
        """`pairs` has a row for every item, and a column for each of the items in `targets`."""
        self.pairs = pairs
        self.targets = targets
        self.user_blocks = user_blocks
        self.settings = settings
        self.num_items = len(pairs.indptr) - 1
        self.num_columns = len(targets)

        # The weights are scaled so that the user of a typical rating counts 1, which is the unit of the ridge.
        self.user_scale = 1.0
        weighted_counts = np.zeros(self.num_items)
        ratings = 0
        for likes in self._likes():
            entry_weights = np.repeat(likes.user_weights, np.diff(likes.indptr))
            weighted_counts += np.bincount(likes.items, entry_weights, self.num_items)
            ratings += len(likes.items)
        self.user_scale = ratings / weighted_counts.sum() if ratings else 1.0
        self.weighted_counts = weighted_counts * self.user_scale

    def solve(self) -> tuple[Array, Array]:
        """The fitted and the unfitted weights, at the pairs."""
        gram = self._gram()
        unfitted = (gram / self._by_row(self.weighted_counts + self.settings.ridge)).astype(np.float32)
        return self._conjugate_gradients(gram), unfitted

    def _conjugate_gradients(self, gram: Array) -> Array:
        """Solve (X'WX + penalties) B = X'WX from B = 0, with the diagonal as the preconditioner."""
        columns = self.pairs.columns
        penalties = self.settings.ridge + RIDGE_PER_USER * self.weighted_counts
        pair_penalties = self._by_row(penalties.astype(np.float32))
        inverse_diagonal = self._by_row((1 / (self.weighted_counts + penalties)).astype(np.float32))

        residual = gram
        solution = np.zeros(len(columns), np.float32)
        direction = np.zeros(len(columns), np.float32)
        previous_norms = np.zeros(self.num_columns)
        for _ in range(self.settings.fit_steps):
            preconditioned = residual * inverse_diagonal
            norms = self._by_column(residual * preconditioned)
            direction = (preconditioned + _ratio(norms, previous_norms).take(columns) * direction).astype(np.float32)
            del preconditioned
            product = self._gram_times(direction)
            product += pair_penalties * direction
            step_sizes = _ratio(norms, self._by_column(direction * product)).take(columns)
            solution += step_sizes * direction
            residual -= step_sizes * product
            previous_norms = norms
        return solution

    def _gram(self) -> Array:
        """X'WX at the pairs."""
        column_of = np.full(self.num_items, self.num_columns, np.uint32)
        column_of[self.targets] = np.arange(self.num_columns)
        gram = np.zeros(len(self.pairs.columns))
        marks = np.zeros(self.num_columns + 1)
        for likes in self._likes():
            add_gram(likes, self.pairs, column_of, marks, gram)
        return gram

    def _gram_times(self, values: Array) -> Array:
        """X'WXP at the pairs, where P has these values at the pairs."""
        product = np.zeros(len(values))
        scores = np.zeros(self.num_columns, np.float32)
        for likes in self._likes():
            add_gram_product(likes, self.pairs._replace(values=values), scores, product)
        return product

    def _likes(self) -> Iterator[Likes]:
        for block in map(UserBlock.read, self.user_blocks):
            liked = keep_entries(block.matrix, block.values > 0)
            user_weights = damped_user_weights(np.diff(liked.indptr), self.settings.user_damping)
            yield Likes(liked.indptr, liked.columns, user_weights * self.user_scale)

    def _by_row(self, item_values: Array) -> Array:
        """At the pairs, the value of each pair's row."""
        return np.repeat(item_values, np.diff(self.pairs.indptr))

    def _by_column(self, pair_values: Array) -> Array:
        """(n_columns,) the sum of each column's pairs."""
        return np.bincount(self.pairs.columns, pair_values, self.num_columns)


def _ratio(numerators: Array, denominators: Array) -> Array:
    """A column that is already solved has the denominator 0, and takes no step."""
    ratios = np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators > 1e-30)
    return ratios.astype(np.float32)
