"""The settings that `tune` searches, and the values that each may take."""

from itemcf_tasks.artifacts.scoring import ScoringValues
from itemcf_tasks.ranking import search
from itemcf_tasks.settings import Settings

Space = dict[str, tuple[float, ...]]  # each setting's values, in order
Point = dict[str, float]

# A trial that changes one of these has to compare the items or fit the weights again, so they come last.
FITTING: Space = {"ridge": (1.5, 5, 16, 48, 150, 500)}
NEIGHBOURS: Space = {"max_similarities_per_item": (15, 40, 100, 250, 500)}
DAMPED: Space = {
    "user_damping": (0, 0.25, 0.5, 0.75, 1, 1.3),
    "neighbour_damping": (0, 0.2, 0.38, 0.55, 0.75),
    "shrinkage": (0, 0.5, 0.99, 2, 4),
}
# This scales whole rows, so it changes neither an item's neighbours nor their learned weights.
UNLEARNED_DAMPED: Space = {"item_damping": (0.3, 0.62, 0.85, 1.1)}
# The trend enters the scores in two ways, and changing one number at a time may never get rid of both.
NO_TREND: Point = {"half_life": 1000, "trend_boost": 0}


def search_space(settings: Settings, is_timed: bool) -> Space:
    """The scoring numbers take the same values as in calibration."""
    space: Space = {}
    if settings.is_learned:
        if settings.ranks_seen:
            space["repeat_weight"] = search.REPEAT_STEPS
        if is_timed:
            space |= search.TIME_STEPS
        space |= search.STEPS | FITTING
    space |= NEIGHBOURS
    if settings.similarity_classname == "SIMILARITY_DAMPED":
        space |= DAMPED if settings.is_learned else DAMPED | UNLEARNED_DAMPED
    return space


def point_of(settings: Settings, values: ScoringValues, space: Space) -> Point:
    """Where a run is in the space. `values` are the scoring numbers that it used."""
    numbers = settings.model_dump() | values.model_dump()
    return {name: numbers[name] for name in space}


def leaps(start: Point) -> list[Point]:
    """Points that are worth trying although they may be many steps away: the defaults, and those without a trend."""
    defaults = point_of(Settings(), ScoringValues(), dict.fromkeys(start, ()))
    return [defaults, defaults | {name: value for name, value in NO_TREND.items() if name in start}]
