"""How a user's list is scored."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import field_validator

from itemcf_tasks.settings.fields import IN_DAYS, Group, OrNone, setting
from itemcf_tasks.settings.preferences import BooleanSettings, PreferenceSettings, SamplingSettings
from itemcf_tasks.settings.rules import PairFileSettings
from itemcf_tasks.settings.similarity import FitSettings, NeighbourSettings


class RuleEntry(NamedTuple):
    path: str  # The class is named here and not imported, to keep Numba out of the DAG file.
    is_learned: bool = False  # whether it needs fitWeights and calibrate


SCORING_RULES = {
    "recent": RuleEntry("itemcf_tasks.ranking.learned:LearnedRule", is_learned=True),
    "sum": RuleEntry("itemcf_tasks.ranking.scoring:WeightedSum"),
    "mean": RuleEntry("itemcf_tasks.ranking.scoring:WeightedMean"),
    "trending": RuleEntry("itemcf_tasks.ranking.baselines:TrendingItems"),
    "popular": RuleEntry("itemcf_tasks.ranking.baselines:PopularItems"),
    "frequent": RuleEntry("itemcf_tasks.ranking.baselines:FrequentItems"),
}


def _calibrated(description: str, **limits: Any) -> Any:
    return setting("Scoring", None, f"{description} Calibration chooses it if unset.", **limits)


class ScoringNumbers(Group):
    """The numbers of the default ranking. Their defaults are in artifacts/scoring.py."""

    recency: OrNone[float] = _calibrated("A user's item counts half once it has this many newer items.", gt=0)
    half_life: Annotated[OrNone[float], IN_DAYS] = _calibrated(
        "The days after which an event counts half towards a trend.", gt=0
    )
    trend_boost: OrNone[float] = _calibrated("Multiply a score by the item's trend to this power.", ge=0, le=4)
    trend_prior: OrNone[float] = _calibrated(
        "How much trending items get for every user, whatever their history.", ge=0
    )
    popularity_damping: OrNone[float] = _calibrated(
        "Divide a score by the item's popularity to this power.", ge=-2, le=2
    )
    source_boost: OrNone[float] = _calibrated(
        "A user's item counts as much as its popularity to this power.", ge=-2, le=2
    )
    fitted_share: OrNone[float] = _calibrated(
        "The share of the learned weights; the rest is plain co-occurrence.", ge=0, le=1
    )
    repeat_weight: OrNone[float] = _calibrated(
        "With `allow_seen`, how much having had an item adds to its own score.", ge=0
    )


class SeenSettings(Group):
    allow_seen: bool = setting("Scoring", False, "Also recommend items that the user already has, to buy again.")
    only_seen: bool = setting("Scoring", False, "Recommend only items that the user already has: a reorder list.")

    @property
    def ranks_seen(self) -> bool:
        return self.allow_seen or self.only_seen


class ScoringSettings(BooleanSettings, SeenSettings, ScoringNumbers):
    """The settings of prePartialMultiply1."""

    scoring: str = setting(
        "Scoring",
        "recent",
        "The scoring rule: learned weights, with recent items counting more; similarities times ratings, summed or as "
        "Mahout's mean; or a baseline that gives trending items, popular items, or the user's own most frequent.",
        choices=SCORING_RULES,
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

    @property
    def is_learned(self) -> bool:
        return SCORING_RULES[self.scoring].is_learned


class CalibrationSettings(PreferenceSettings, SamplingSettings, NeighbourSettings, FitSettings, ScoringSettings):
    """The settings of calibrate, which does all that the other jobs do, on a part of the data."""

    calibrate: bool = setting(
        "Scoring", True, "Choose the scoring numbers that are not set, by trying them on the run's newest events."
    )


class ServedUserSettings(PairFileSettings, ScoringSettings):
    """The settings of prePartialMultiply2."""

    users_file: str | None = setting("Filters", None, "A file of the only users to recommend for.")


class ListSettings(SeenSettings):
    """The settings of aggregateAndRecommend."""

    num_recommendations: int = setting("Scoring", 10, "Recommendations for each user.", ge=1)
