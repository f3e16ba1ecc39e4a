"""The output of aggregateAndRecommend."""

from pydantic import Field

from itemcf_tasks.artifacts.base import Artifact, File, Rows, Stored
from itemcf_tasks.artifacts.filters import Filters
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.preferences import Preferences, Slice
from itemcf_tasks.artifacts.weights import ScoringWeights
from itemcf_tasks.store import tables


class Model(Stored, frozen=True):
    """All that is needed to compute a list, for a stored user or for a basket."""

    weights: ScoringWeights
    preferences: Preferences
    filters: Filters | None
    count: int
    allow_seen: bool
    only_seen: bool = False

    @property
    def index(self) -> ItemIndex:
        return self.preferences.index


class ItemShare(Stored, frozen=True):
    item: int  # its number
    share: float  # of the lists that hold it


class Recommendations(Artifact, frozen=True):
    """Every served user's list, and the model that it came from."""

    model: Model
    parts: list[File]  # a Parquet file for each slice
    slices: list[Slice]
    users_per_row_group: int
    users_served: int
    size: int  # in rows
    trending: int  # the rows that owe most of their score to the prior, or only fill a list
    items_recommended: int
    most_recommended: list[ItemShare] = Field(default_factory=list)  # Runs of format 1 have none.
    concentration: float | None = None  # the Gini index of how often each item is recommended, from 0 for evenly to 1

    def counters(self) -> dict[str, int]:
        return {
            "USERS_SERVED": self.users_served,
            "RECOMMENDATIONS": self.size,
            "FILLED": self.trending,
            "ITEMS_RECOMMENDED": self.items_recommended,
        }

    def rows(self) -> Rows:
        return tables.read(self.parts)
