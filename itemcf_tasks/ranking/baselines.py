"""Scoring rules that use no similarities. A recommender has to beat these to be worth running."""

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.users import UserBlock
from itemcf_tasks.ranking.learned import target_frequencies
from itemcf_tasks.ranking.scoring import ScoringRule, TypicalRow
from itemcf_tasks.ranking.trend import Popularity


class TrendingItems(ScoringRule):
    """Everyone gets what is most in demand lately."""

    def weights(self, users: UserBlock) -> Array:
        return np.zeros_like(users.values)

    def prior(self, popularity: Popularity, typical: TypicalRow) -> Array:
        return popularity.demand / (popularity.demand.max(initial=0) or 1)


class PopularItems(TrendingItems):
    """Everyone gets what has had the most users."""

    @property
    def half_life(self) -> float:
        return float("inf")


class FrequentItems(TrendingItems):
    """With `allow_seen`, a user gets the items that they have had most often, and then trending ones."""

    @property
    def needs_popularity(self) -> bool:
        return True

    def own_scores(self, users: UserBlock) -> Array:
        return target_frequencies(users, self.scoring.events)

    def prior(self, popularity: Popularity, typical: TypicalRow) -> Array:
        return super().prior(popularity, typical) / 1000  # so small that it only breaks ties

    def own_factors(self, popularity: Popularity, typical: TypicalRow) -> Array:
        return np.ones(len(popularity.counts))
