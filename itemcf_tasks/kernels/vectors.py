"""From events to users' vectors."""

from typing import NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.compile import helper, kernel
from itemcf_tasks.moments import DAY

# Which value a repeated pair keeps. LATEST_UNLESS_RETURN keeps the total if only the latest is negative.
LATEST, LATEST_UNLESS_RETURN, LARGEST, SUM = range(4)
REPEAT_HALF_LIFE = 180 * DAY


class EventColumns(NamedTuple):
    items: Array
    values: Array
    times: Array  # empty where the input has no times
    types: Array  # empty where the input has no event types


class PairColumns(NamedTuple):
    """The arrays of a UserBlock, with room for as many pairs as there are events."""

    items: Array
    values: Array
    times: Array
    types: Array
    frequencies: Array


@kernel(writes=["pair_indptr", "pairs"])
def resolve_repeats(
    event_indptr: Array,
    order: Array,
    events: EventColumns,
    rule: int,
    target_types: int,
    pair_indptr: Array,
    pairs: PairColumns,
) -> None:
    """Reduce the events to one entry for each pair of a user and an item.

    event_indptr: (n_users + 1,) where each user's events start in `order`.
    order: (n_events,) the events' positions, sorted by user and then by item.
    target_types: a bit for each type that is predicted. If a pair has such events, they alone give its value and its
        time, so that a later view neither undoes a purchase nor makes it look new.
    pair_indptr: (n_users + 1,) receives where each user's pairs start.
    """
    is_timed = len(events.times) > 0
    has_types = len(events.types) > 0
    size = 0
    pair_indptr[0] = 0
    for user in range(len(event_indptr) - 1):
        previous_item = -1
        value = total = frequency = 0.0
        time = types = 0
        for event in order[event_indptr[user] : event_indptr[user + 1]]:
            item = events.items[event]
            new_value = np.float64(events.values[event])
            new_time = events.times[event] if is_timed else 0
            new_type = 1 << events.types[event] if has_types else target_types
            is_target = (new_type & target_types) != 0
            counts = 1.0 if is_target and new_value > 0 else 0.0
            if item != previous_item:
                size += 1
                previous_item = item
                types = 0
            had_target = (types & target_types) != 0
            if types == 0 or (is_target and not had_target):
                value = total = new_value
                time = new_time
                frequency = counts
            elif is_target or not had_target:
                total += new_value
                value = _value_kept(value, time, new_value, new_time, rule)
                decay = 0.5 ** (abs(new_time - time) / REPEAT_HALF_LIFE)
                frequency = frequency * decay + counts if new_time > time else frequency + counts * decay
                time = max(time, new_time)
            types |= new_type

            pair = np.uint64(size - 1)
            is_partial_return = rule == LATEST_UNLESS_RETURN and value < 0 < total
            pairs.items[pair] = item
            pairs.values[pair] = total if rule == SUM or is_partial_return else value
            pairs.frequencies[pair] = frequency
            if is_timed:
                pairs.times[pair] = time
            if has_types:
                pairs.types[pair] = types
        pair_indptr[user + 1] = size


@helper
def _value_kept(value: float, time: int, new_value: float, new_time: int, rule: int) -> float:
    if rule == LARGEST or new_time == time:
        return max(value, new_value)
    return new_value if new_time > time else value
