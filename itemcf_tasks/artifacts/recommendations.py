"""The output of aggregateAndRecommend."""

from itemcf_tasks.artifacts.base import Artifact, File, Rows, Stored
from itemcf_tasks.artifacts.filters import Filters
from itemcf_tasks.artifacts.items import ItemIndex
from itemcf_tasks.artifacts.matrices import IndexedMatrix
from itemcf_tasks.artifacts.preferences import Preferences, Slice
from itemcf_tasks.store import tables


class Model(Stored, frozen=True):
    """All that is needed to compute a list, for a stored user or for a basket."""

    weights: IndexedMatrix
    preferences: Preferences
    filters: Filters | None
    count: int
    allow_seen: bool

    @property
    def index(self) -> ItemIndex:
        return self.preferences.index


class Recommendations(Artifact, frozen=True):
    """Every served user's list, and the model that it came from."""

    model: Model
    parts: list[File]  # a Parquet file for each slice
    slices: list[Slice]
    users_per_row_group: int
    users_served: int
    size: int
    trending: int  # rows that do not come from the user's own items
    items_recommended: int

    def counters(self) -> dict[str, int]:
        return {
            "USERS_SERVED": self.users_served,
            "RECOMMENDATIONS": self.size,
            "FILLED": self.trending,
            "ITEMS_RECOMMENDED": self.items_recommended,
        }

    def rows(self) -> Rows:
        return tables.read(self.parts)
