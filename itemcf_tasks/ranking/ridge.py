"""Learns item-item weights by ridge regression, as EASE does, but only on the pairs that the similarity matrix kept.

X has a 1 where a user likes an item, and w is the user's weight. The weights B minimise

    the sum over users u and items j of  w(u) * (X(u,j) - (XB)(u,j))^2
    plus the sum over pairs (i,j) of  (ridge + 1.2 * m(i)) * B(i,j)^2

where m(i) is the weighted number of i's users. Each column j of B is a problem of its own, so any group of columns
can be solved alone. All the columns of a group are solved at once, by conjugate gradients.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.blocks import Block, Numbers
from itemcf_tasks.artifacts.weights import PairWeights
from itemcf_tasks.kernels import fitting
from itemcf_tasks.kernels.bands import WIDEST_BAND, with_bands, without_bands
from itemcf_tasks.kernels.fitting import Likes, Pairs, pairs_of
from itemcf_tasks.kernels.sparse import Csr
from itemcf_tasks.measures import damped_user_weights
from itemcf_tasks.settings.similarity import FitSettings

RIDGE_PER_USER = 1.2


@dataclass(frozen=True)
class LikedItems(Block):
    """X for one block of users."""

    indptr: Array
    items: Numbers


@dataclass(frozen=True)
class WeightedCounts(Block):
    counts: Array  # (n_items,) m, before it is scaled


def user_weights(liked: LikedItems, settings: FitSettings) -> Array:
    """(n_users,) w, before it is scaled."""
    lengths = np.diff(liked.indptr)
    return damped_user_weights(np.arange(lengths.max(initial=0) + 1), settings.user_damping).take(lengths)


@dataclass(frozen=True)
class Users:
    blocks: list[str]  # each a LikedItems
    counts: str  # a WeightedCounts
    scale: float  # With this factor the user of a typical rating counts 1, which is the unit of the ridge.


class RidgeProblem:
    """An array "at the pairs" has an element for each of the kept pairs."""

    def __init__(self, kept: Csr, first_item: int, columns: range, users: Users, settings: FitSettings) -> None:
        """`kept` has a row for each item from `first_item` on, and a column for each of the items in `columns`."""
        self.kept = kept
        self.first_item = first_item
        self.columns = columns
        self.users = users
        self.settings = settings
        self.row_lengths = np.diff(kept.indptr)
        counts = WeightedCounts.read(users.counts).counts
        self.num_items = len(counts)
        self.row_counts = counts[first_item : first_item + len(self.row_lengths)] * users.scale
        self.row_penalties = settings.ridge + RIDGE_PER_USER * self.row_counts

    def solve(self) -> PairWeights:
        pairs, places, size = self._in_bands()

        def summed(add: Callable[[Likes, Array], None]) -> Array:
            total = np.zeros(size)
            for likes in self._likes():
                add(likes, total)
            return total.take(places)

        def gram_times(values: Array) -> Array:
            """X'WXP at the pairs, where P has these values at the pairs."""
            in_places = np.zeros(size, np.float32)
            in_places[places] = values
            scores = np.zeros(max(len(self.columns), WIDEST_BAND), np.float32)

            def add(likes: Likes, product: Array) -> None:
                fitting.add_gram_product(fitting.with_rows(likes, pairs), pairs, in_places, scores, product)

            return summed(add)

        gram = summed(self._gram_adder(pairs))
        unfitted = self._unfitted(gram)
        return PairWeights(unfitted=unfitted, fitted=self._conjugate_gradients(gram, gram_times))

    def solve_each_alone(self) -> PairWeights:
        """Each weight as if its row were the only one. That is nearly right for an item that has few users."""
        add = self._gram_adder(pairs_of(without_bands(self.kept), self.first_item))
        gram = np.zeros(len(self.kept.columns))
        for likes in self._likes():
            add(likes, gram)
        row_factors = (self.row_counts + self.settings.ridge) / (self.row_counts + self.row_penalties)
        return PairWeights(unfitted=self._unfitted(gram), row_factors=row_factors.astype(np.float32))

    def _unfitted(self, gram: Array) -> Array:
        return np.divide(gram, self._by_row(self.row_counts + self.settings.ridge), dtype=np.float32)

    def _in_bands(self) -> tuple[Pairs, Array, int]:
        """The kept pairs as the kernels take them, each pair's place, and the number of places."""
        numbers = np.arange(1, len(self.kept.columns) + 1, dtype=np.uint32)
        banded = with_bands(self.kept._replace(values=numbers), fitting.CELLS_FOR_ENTRY)
        numbers_in_places = np.concatenate([banded.rest.values, banded.cells])
        places = np.empty(len(numbers) + 1, np.intp)
        places[numbers_in_places] = np.arange(len(numbers_in_places))
        return pairs_of(banded, self.first_item), places[1:], len(numbers_in_places)

    def _conjugate_gradients(self, gram: Array, gram_times: Callable[[Array], Array]) -> Array:
        """Solve (X'WX + penalties) B = X'WX from B = 0, with the diagonal as the preconditioner."""
        columns = self.kept.columns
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
            product = gram_times(direction)
            product += penalties * direction
            step_sizes = _ratio(norms, self._by_column(direction * product)).take(columns)
            solution += step_sizes * direction
            residual -= step_sizes * product
            previous_norms = norms
        return solution

    def _gram_adder(self, pairs: Pairs) -> Callable[[Likes, Array], None]:
        """A function that adds some users' part of X'WX to an array in places."""
        spare_column = max(len(self.columns), WIDEST_BAND)
        column_of = np.full(self.num_items, spare_column, np.uint32)
        column_of[self.columns.start :: self.columns.step] = np.arange(len(self.columns))
        marks = np.zeros(spare_column + 1, np.uint8)
        return lambda likes, gram: fitting.add_gram(
            likes, fitting.with_rows(likes, pairs), pairs, column_of, marks, gram
        )

    def _likes(self) -> Iterator[Likes]:
        for liked in map(LikedItems.read, self.users.blocks):
            yield Likes(liked.indptr, liked.items, user_weights(liked, self.settings) * self.users.scale)

    def _by_row(self, row_values: Array) -> Array:
        """At the pairs, the value of each pair's row."""
        return np.repeat(row_values.astype(np.float32), self.row_lengths)

    def _by_column(self, pair_values: Array) -> Array:
        """(n_columns,) the sum of each column's pairs."""
        return np.bincount(self.kept.columns, pair_values, len(self.columns))


def _ratio(numerators: Array, denominators: Array) -> Array:
    """A column that is already solved has the denominator 0, and takes no step."""
    ratios = np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators > 1e-30)
    return ratios.astype(np.float32)
