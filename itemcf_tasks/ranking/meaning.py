"""Decides what the events mean: whether their values are ratings, and which type is to be predicted."""

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.events import Events
from itemcf_tasks.artifacts.users import EventMeaning
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.kernels.sparse import tally
from itemcf_tasks.settings.preferences import PreferenceSettings

HALF_STEPS = np.arange(-200, 201) / 2  # the values that a rating could have
SCALE_TOPS = (4, 5, 6, 7, 9, 10, 20, 100)
STRAY_SHARE = 0.005  # This many rows at either end may be typing errors.
LEAST_SHARE_AT_TOP = 0.01
LEAST_MEAN_POSITION = 0.4
LEAST_SHARE_NEGATIVE = 0.15


def may_be_ratings(events: Events, settings: PreferenceSettings) -> bool:
    """Whether it is left to us to decide. A user who shifts, weighs or ignores the values has already done so."""
    is_decided = settings.rating_shift or settings.boolean_data or events.event_weights
    return settings.min_rating == "auto" and not is_decided


def tally_values(values: Array) -> Array:
    """How often each of HALF_STEPS occurs, and in one more cell how often any other value does."""
    steps = values * np.float32(2) + np.float32(len(HALF_STEPS) // 2)
    is_step = (steps == np.rint(steps)) & (steps >= 0) & (steps < len(HALF_STEPS))
    return tally(np.where(is_step, steps, len(HALF_STEPS)).astype(np.uint32), len(HALF_STEPS) + 1)


def meaning_of(events: Events, value_counts: Array, settings: PreferenceSettings) -> EventMeaning:
    """`value_counts` is the sum of what `tally_values` gave. The clock is left for the caller to fill in."""
    scale = rating_scale(value_counts)
    min_rating = settings.min_rating
    if min_rating == "auto":
        min_rating = _middle(*scale) if scale else 0.0
    return EventMeaning(
        min_rating=min_rating,
        rating_scale=scale,
        has_values=bool(value_counts[:-1][HALF_STEPS != 1].any() or value_counts[-1]),
        types=events.event_types,
        target=target_of(events, settings),
        given_weights=events.event_weights,
    )


def rating_scale(value_counts: Array) -> tuple[float, float] | None:
    """The ends of the scale, or None if the values are not ratings.

    Ratings come in whole or half steps, often reach the top of a usual scale, and lie mostly in its upper part.
    Counts, quantities and hours are mostly small, and thin out towards their largest value.
    """
    total = value_counts.sum()
    if total == 0 or value_counts[-1] > STRAY_SHARE * total:
        return None
    shares = value_counts[:-1] / value_counts[:-1].sum()
    low, high = HALF_STEPS[np.searchsorted(np.cumsum(shares), [STRAY_SHARE, 1 - STRAY_SHARE])].tolist()
    is_on_scale = (low <= HALF_STEPS) & (high >= HALF_STEPS)
    if low == -high < 0:
        # Quantities of 1 with a few returns of -1 look like this too.
        return (low, high) if shares[HALF_STEPS < 0].sum() >= LEAST_SHARE_NEGATIVE else None
    if high not in SCALE_TOPS or np.count_nonzero(shares[is_on_scale]) < 3:
        return None
    bottom = min(low, 1)
    mean_position = (shares @ HALF_STEPS.clip(low, high) - bottom) / (high - bottom)
    if shares[high == HALF_STEPS] < LEAST_SHARE_AT_TOP or mean_position < LEAST_MEAN_POSITION:
        return None
    # A negative value on a scale that is not symmetric is a code, such as -1 for "not rated".
    return (max(bottom, 0), high)


def _middle(low: float, high: float) -> float:
    return (low + high) / 2


def target_of(events: Events, settings: PreferenceSettings) -> str | None:
    if settings.target_event is None:
        return None
    target = settings.target_event.strip().lower()
    if not events.event_types:
        raise ItemcfError(
            f"--target-event is {target}, but the input has no event types: name their column with --event-column, "
            f"or give each file its type, as in {target}=FILE"
        )
    if target not in events.event_types:
        raise ItemcfError(f"no event has the type {target}: --target-event can be {', '.join(events.event_types)}")
    return target
