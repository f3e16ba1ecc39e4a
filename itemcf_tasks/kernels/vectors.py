"""Events to user vectors."""

from __future__ import annotations

import numpy as np

from itemcf_tasks.kernels.compile import Array, Out, kernel

LATEST, LARGEST, SUM = range(3)


@kernel
def resolve_repeats(
    bounds: Array,
    order: Array,
    items: Array,
    values: Array,
    times: Array,
    rule: int,
    indptr: Out,
    out_items: Out,
    out_values: Out,
    out_times: Out,
) -> None:
    """One entry for each pair, from events in `order` of user and item. `times` is empty where there are none."""
    is_timed, size = len(times) > 0, 0
    indptr[0] = 0
    for user in range(len(bounds) - 1):
        previous, value, time = -1, 0.0, 0
        for event in order[bounds[user] : bounds[user + 1]]:
            item, new_value, new_time = items[event], np.float64(values[event]), times[event] if is_timed else 0
            if item != previous:
                size += 1
                previous, value, time = item, new_value, new_time
            elif rule == SUM:
                value += new_value
            elif rule == LARGEST or new_time == time:
                value = max(value, new_value)
            elif new_time > time:
                value = new_value
            time = max(time, new_time)
            at = np.uint64(size - 1)
            out_items[at], out_values[at] = item, value
            if is_timed:
                out_times[at] = time
        indptr[user + 1] = size
