"""The simple recommenders that a model should beat."""

from typing import Any

from itemcf_tasks.settings import MAHOUT_PROFILE, Settings

_SHAPING = ("max_similarities_per_item", "threshold", "boolean_data", "max_prefs_per_user_in_item_similarity")


def baselines(settings: Settings) -> dict[str, Settings]:
    """By name. They keep the user's filters, so that all compete for the same items."""
    usual = {name: Settings.model_fields[name].default for name in _SHAPING}
    # These rules use no similarities. Users who are sampled down to one item make no pairs, which saves the time.
    plain = {"max_prefs_per_user_in_item_similarity": 1, "fill": "trending", "min_prefs_per_user": 1}
    changes: dict[str, dict[str, Any]] = {
        "mahout profile": usual | MAHOUT_PROFILE,
        "trending": plain | {"scoring": "trending"},
        "popular": plain | {"scoring": "popular"},
    }
    if settings.ranks_seen:
        changes["orders most"] = plain | {"scoring": "frequent"}
    return {name: settings.model_copy(update=changed) for name, changed in changes.items()}
