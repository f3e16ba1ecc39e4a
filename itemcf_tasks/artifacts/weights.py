"""The items' side of scoring: the outputs of fitWeights and prePartialMultiply1."""

from dataclasses import dataclass

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.base import Artifact, File, Rows
from itemcf_tasks.artifacts.blocks import Block, empty
from itemcf_tasks.artifacts.matrices import IndexedMatrix, ItemItemMatrix
from itemcf_tasks.artifacts.stripes import neighbour_rows
from itemcf_tasks.kernels.sparse import Csr


@dataclass(frozen=True)
class PairWeights(Block):
    """The weights of some pairs of items, in the order that the similarity matrix has them."""

    fitted: Array
    unfitted: Array  # the shared users over the users of the row's item


class FittedWeights(Artifact, frozen=True):
    """A learned weight for each pair of the similarity matrix.

    The columns are fitted in groups. With G groups, group g has the items whose number leaves g when divided by G.
    """

    similarities: ItemItemMatrix
    groups: list[File]  # each has a PairWeights for every stripe
    negative: int

    def read_stripe(self, stripe: int) -> tuple[Csr, Array]:
        """The stripe with its fitted weights, and the unfitted weight of each of its entries."""
        matrix = self.similarities.stripes.read(stripe)
        fitted = np.empty(len(matrix.columns), np.float32)
        unfitted = np.empty_like(fitted)
        group_of_entry = matrix.columns % np.uint32(len(self.groups))
        for group, path in enumerate(self.groups):
            part = PairWeights.read(path, part=stripe)
            entries = np.flatnonzero(group_of_entry == group)
            fitted[entries] = part.fitted
            unfitted[entries] = part.unfitted
        return matrix._replace(values=fitted), unfitted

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
