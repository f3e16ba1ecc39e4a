"""How a user's list is made: the scoring rule, the business rules and the fill."""

from typing import Literal

from pydantic import field_validator

from itemcf_tasks.settings.fields import Group, OrNone, setting
from itemcf_tasks.settings.preferences import BooleanSettings
from itemcf_tasks.settings.reading import SideFileSettings

# The scoring rules, and where their classes are. They are named here, not imported, to keep Numba out of the DAG file.
SCORING_RULES = {
    "recent": "itemcf_tasks.ranking.scoring:RecentItems",
    "sum": "itemcf_tasks.ranking.scoring:WeightedSum",
    "mean": "itemcf_tasks.ranking.scoring:WeightedMean",
}


class ScoringSettings(BooleanSettings):
    """A scoring rule finds these in `self.settings`."""

    scoring: str = setting(
        "Scoring",
        "recent",
        "How similarities add up: weighted by how recent the user's item is, weighted by its rating, "
        "or as Mahout's weighted mean of the ratings.",
        choices=SCORING_RULES,
    )
    recency: float = setting(
        "Scoring", 20.0, "Under `recent` scoring, an item's weight halves with this many newer items.", gt=0
    )
    trend_prior: float = setting(
        "Scoring", 200.0, "How much the default ranking adds for trending items. It fades as data gets denser.", ge=0
    )
    max_prefs_per_user: OrNone[int] = setting(
        "Scoring", None, "Score from only this many of a user's strongest preferences, and their ties.", ge=1
    )
    fill: Literal["trending", "none"] = setting(
        "Scoring", "trending", "What fills a short list. `none` also turns the trend prior off."
    )

    @field_validator("scoring")
    @classmethod
    def _check_rule(cls, name: str) -> str:
        if name not in SCORING_RULES:
            raise ValueError(f"use one of {', '.join(SCORING_RULES)}")
        return name


class PairFileSettings(SideFileSettings):
    user_item_file: str | None = setting("Filters", None, "A file of the only user,item pairs to recommend.")


class ServedUserSettings(ScoringSettings, PairFileSettings):
    """The settings of prePartialMultiply2."""

    users_file: str | None = setting("Filters", None, "A file of the only users to recommend for.")


class FilterSettings(PairFileSettings):
    """The settings of itemFiltering."""

    items_file: str | None = setting("Filters", None, "A file of the only items to recommend.")
    filter_file: str | None = setting("Filters", None, "A file of user,item pairs never to recommend.")

    @property
    def has_filters(self) -> bool:
        return any([self.items_file, self.filter_file, self.user_item_file])


class ListSettings(Group):
    """The settings of aggregateAndRecommend."""

    num_recommendations: int = setting("Scoring", 10, "Recommendations for each user.", ge=1)
    allow_seen: bool = setting("Scoring", False, "Recommend items that the user already has, for repeat purchases.")


class CatalogSettings(SideFileSettings):
    catalog: str | None = setting("Input", None, "A file of item,title rows, for the explorer and look-ups.")
