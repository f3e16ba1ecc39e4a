"""What the events mean, and which of them are used to compare items."""

from typing import Annotated, Literal

from pydantic import Field

from itemcf_tasks.settings.fields import Group, OrNone, setting
from itemcf_tasks.settings.running import Budget


class BooleanSettings(Group):
    boolean_data: bool = setting("Preferences", False, "Take every value as 1.")


class PreferenceSettings(Budget, BooleanSettings):
    """The settings of toUserVectors."""

    rating_shift: float = setting("Preferences", 0.0, "Added to every value.", ge=-1e15, le=1e15)
    min_rating: OrNone[Annotated[float, Field(ge=0)] | Literal["auto"]] = setting(
        "Preferences",
        "auto",
        "Values under this, or not above 0, only mark the item as seen. "
        "`auto` is the middle of the scale if the values are ratings, and otherwise 0.",
    )
    target_event: str | None = setting(
        "Preferences", None, "The event type to predict, such as `purchase`. Only it makes an item seen."
    )
    min_prefs_per_user: int = setting("Preferences", 1, "Leave out users with fewer items than this.", ge=1)
    repeats: Literal["latest", "largest", "sum"] = setting(
        "Preferences",
        "latest",
        "Which value a repeated pair keeps. Without times, or with event weights, latest means largest.",
    )


class SamplingSettings(Budget):
    """The settings of toItemVectors."""

    max_prefs_per_user_in_item_similarity: int = setting(
        "Similarity", 1000, "Sample heavier users down to this many items, for similarities only.", ge=1
    )
    max_prefs_in_item_similarity: OrNone[int] = setting(
        "Similarity", None, "Sample both users and items down to this many ratings, for similarities only.", ge=1
    )
    random_seed: int = setting("Similarity", 0, "The seed of that sampling.", ge=-(2**63), lt=2**63)

    @property
    def items_per_user(self) -> int:
        """The most items that one user keeps."""
        limit = self.max_prefs_per_user_in_item_similarity
        return min(limit, self.max_prefs_in_item_similarity or limit)
