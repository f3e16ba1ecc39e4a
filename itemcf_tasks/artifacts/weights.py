"""The items' side of scoring: the outputs of fitWeights and prePartialMultiply1."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.base import Artifact, File, Rows, Stored
from itemcf_tasks.artifacts.blocks import Block, empty
from itemcf_tasks.artifacts.matrices import IndexedMatrix, ItemItemMatrix
from itemcf_tasks.artifacts.stripes import Stripes, neighbour_rows
from itemcf_tasks.kernels.sparse import Csr, row_maxima


@dataclass(frozen=True)
class PairWeights(Block):
    """The weights of some pairs of items, in the order that the similarity matrix has them."""

    unfitted: Array  # the shared users over the users of the row's item
    fitted: Array = empty(np.float32)
    row_factors: Array = empty(np.float32)  # Where there is no `fitted`, it is `unfitted` times its row's factor.


class WeightsPart(Stored, frozen=True):
    """The pairs that one task fits: those in some rows, and in one of several groups of columns."""

    start: int
    stop: int
    group: int  # The group has the items whose number leaves this when it is divided by `groups`.
    groups: int
    file: File  # a PairWeights for each stripe that has any of the rows

    def stripes_in(self, stripes: Stripes) -> range:
        return range(bisect_right(stripes.bounds, self.start) - 1, bisect_left(stripes.bounds, self.stop))

    def row_starts_in(self, stripe: Csr, items: range) -> Array:
        """The part's range of a stripe's `indptr`."""
        return stripe.indptr[max(self.start - items.start, 0) : self.stop - items.start + 1]


class FittedWeights(Artifact, frozen=True):
    """A learned weight for each pair of the similarity matrix."""

    similarities: ItemItemMatrix
    parts: list[WeightsPart]
    ridge: float
    negative: int

    def read_stripe(self, stripe: int) -> tuple[Csr, Array]:
        """The stripe with its fitted weights, and the unfitted weight of each of its entries."""
        return self.of_stripe(stripe, self.similarities.stripes.read(stripe))

    def of_stripe(self, stripe: int, matrix: Csr) -> tuple[Csr, Array]:
        """The same for a caller who has read the stripe's similarities already."""
        stripes = self.similarities.stripes
        fitted = np.empty(len(matrix.columns), np.float32)
        unfitted = np.empty_like(fitted)
        for part in self.parts:
            own_stripes = part.stripes_in(stripes)
            if stripe not in own_stripes:
                continue
            indptr = part.row_starts_in(matrix, stripes.items_of(stripe))
            rows = slice(indptr[0], indptr[-1])
            entries: slice | Array = slice(None)
            if part.groups > 1:
                entries = np.flatnonzero(matrix.columns[rows] % np.uint32(part.groups) == part.group)
            weights = PairWeights.read(part.file, part=own_stripes.index(stripe))
            if len(weights.row_factors):
                fitted[rows][entries] = weights.unfitted * np.repeat(weights.row_factors, np.diff(indptr))
            else:
                fitted[rows][entries] = weights.fitted
            unfitted[rows][entries] = weights.unfitted
        return matrix._replace(values=fitted), unfitted

    def most_shared_users(self, indptr: Array, unfitted: Array, counts: Array) -> Array:
        """For some rows and their items' counts: about how many users each item shares with its closest neighbour."""
        return row_maxima(indptr, unfitted) * (counts + self.ridge)

    def counters(self) -> dict[str, int]:
        return {"WEIGHTS": self.similarities.entries, "NEGATIVE_WEIGHTS": self.negative}

    def rows(self) -> Rows:
        item_ids = self.similarities.index.ids()
        stripes = self.similarities.stripes
        for stripe in range(len(stripes)):
            matrix, _ = self.read_stripe(stripe)
            for table in neighbour_rows(item_ids, stripes.bounds[stripe], matrix):
                yield table.drop_columns("rank").rename_columns({"score": "weight"})


@dataclass(frozen=True)
class Trending(Block):
    items: Array  # the items that fill a short list, the most trending first
    shares: Array  # for each of those, its prior before `ScoringWeights.prior_scale` is applied
    own_factors: Array = empty(np.float32)  # (n_items,) multiplies users' own scores, if the rule gives any


class ScoringWeights(Artifact, frozen=True):
    """What an item in a history adds to each other item's score, and what every user is given besides."""

    matrix: IndexedMatrix
    similarities: IndexedMatrix  # the same matrix, unless the weights are learned
    trending: File
    prior_scale: float
    # Release 0.1 took the prior from all items and not just the allowed ones, and named a reason however small it was.
    is_of_format_1: bool = False

    def counters(self) -> dict[str, int]:
        return self.similarities.counters()

    def rows(self) -> Rows:
        return self.matrix.rows()
