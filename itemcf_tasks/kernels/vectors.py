"""From events to users' vectors."""

from typing import NamedTuple

import numpy as np

from itemcf_tasks.arrays import Array
from itemcf_tasks.kernels.compile import kernel

# Which value a repeated pair keeps.
LATEST, LARGEST, SUM = range(3)


class Entries(NamedTuple):
    """Columns with one element for each event, or for each pair of a user and an item."""

    items: Array
    values: Array
    times: Array  # empty where the input has no times


@kernel(writes=["pair_indptr", "pairs"])
def resolve_repeats(
    event_indptr: Array, order: Array, events: Entries, rule: int, pair_indptr: Array, pairs: Entries
) -> None:
    """Reduce the events to one entry for each pair of a user and an item. A pair keeps its latest time.

    event_indptr: (n_users + 1,) where each user's events start in `order`.
    order: (n_events,) the events' positions, sorted by user and then by item.
    pair_indptr: (n_users + 1,) receives where each user's pairs start.
    pairs: receives the pairs, and has room for as many as there are events.
    """
    is_timed = len(events.times) > 0
    size = 0
    pair_indptr[0] = 0
    for user in range(len(event_indptr) - 1):
        previous_item = -1
        value = 0.0
        time = 0
        for event in order[event_indptr[user] : event_indptr[user + 1]]:
            item = events.items[event]
            new_value = np.float64(events.values[event])
            new_time = events.times[event] if is_timed else 0
            if item != previous_item:
                size += 1
                previous_item = item
                value = new_value
                time = new_time
            elif rule == SUM:
                value += new_value
            elif rule == LARGEST or new_time == time:
                value = max(value, new_value)
            elif new_time > time:
                value = new_value
            time = max(time, new_time)

            pair = np.uint64(size - 1)
            pairs.items[pair] = item
            pairs.values[pair] = value
            if is_timed:
                pairs.times[pair] = time
        pair_indptr[user + 1] = size
