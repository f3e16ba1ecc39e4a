"""The scoring rules: the first stage of ranking. A rule says how much each of a user's items counts."""

import pkgutil

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.preferences import EntryWeights
from itemcf_tasks.artifacts.users import UserBlock
from itemcf_tasks.kernels.recency import newer_counts
from itemcf_tasks.kernels.top_k import mask_of_largest
from itemcf_tasks.settings.ranking import SCORING_RULES, ScoringSettings

OLD_WEIGHT = 0.02


class ScoringRule:
    """Subclass this, and name the subclass in `SCORING_RULES`. Only `weights` is required."""

    def __init__(self, settings: ScoringSettings) -> None:
        self.settings = settings

    def weights(self, users: UserBlock) -> Array:
        """(n_entries,) float32: how much each of the users' items counts. One with weight 0 is only seen."""
        raise NotImplementedError

    @property
    def takes_mean(self) -> bool:
        """Whether a score is divided by the sum of the similarities that made it."""
        return False

    @property
    def prior_scale(self) -> float:
        return 0.0

    def weigh(self, users: UserBlock) -> EntryWeights:
        """The rule's weights, of which each user keeps only the strongest if the settings limit them."""
        weights = self.weights(users)
        limit = self.settings.max_prefs_per_user
        if limit and np.diff(users.indptr).max(initial=0) > limit:
            # Positive floats order as their bits do.
            strengths = np.abs(weights).view(np.uint32).astype(np.uint64)
            weights = weights * mask_of_largest(users.indptr, strengths, limit)
        return EntryWeights(weights)


class WeightedSum(ScoringRule):
    """Each item counts as much as its rating."""

    def weights(self, users: UserBlock) -> Array:
        return users.values


class WeightedMean(WeightedSum):
    """Mahout's rule: the mean of the user's ratings, weighted by similarity. With boolean data, Mahout sums."""

    @property
    def takes_mean(self) -> bool:
        return not self.settings.boolean_data


class RecentItems(ScoringRule):
    def weights(self, users: UserBlock) -> Array:
        weights = (users.values > 0).astype(np.float32)
        if len(users.times):
            newer = newer_counts(users.indptr, users.times)
            weights *= np.exp2(np.maximum(newer * np.float32(-1 / self.settings.recency), -100)) + np.float32(
                OLD_WEIGHT
            )
        return weights

    @property
    def prior_scale(self) -> float:
        return self.settings.trend_prior


def load_rule(settings: ScoringSettings) -> ScoringRule:
    rule: type[ScoringRule] = pkgutil.resolve_name(SCORING_RULES[settings.scoring])
    return rule(settings)
