"""Compares a run with the previous one, to hold it back if its input seems to be partial."""

import logging
from datetime import date, datetime, timedelta

from itemcf_tasks.artifacts.opening import RunOutput
from itemcf_tasks.artifacts.run import PublishedRun
from itemcf_tasks.artifacts.timeline import Timeline
from itemcf_tasks.errors import DamagedFileError
from itemcf_tasks.settings import Settings

logger = logging.getLogger(__name__)

# After a change to one of these, the same input may rightly give other events, or the same events at other times.
SETTINGS_THAT_SELECT_EVENTS = (
    "user_column",
    "item_column",
    "time_column",
    "time_format",
    "timezone",
    "event_column",
    "event_weights",
)


def why_held(run: RunOutput, settings: Settings, previous: RunOutput, previous_day: date) -> str | None:
    """The reason to hold the run back, or None."""
    for counter, what in (("RATINGS", "ratings"), ("USERS_SERVED", "users served")):
        now = run.manifest.counters[counter]
        before = previous.manifest.counters[counter]
        if now < before / 2:
            return f"its {now:,} {what} are under half the {before:,} of {previous_day}"

    counts = _events_in_common_period(run, previous)
    if counts is None:
        return None
    now, before = counts
    if before - now > before * settings.max_shrink:
        return (
            f"the input seems to be partial. It has {now:,} events of a period in which the run of {previous_day} had "
            f"{before:,}. That is {1 - now / before:.1%} fewer, and max_shrink allows {settings.max_shrink:.1%}"
        )
    return None


def _events_in_common_period(run: RunOutput, previous: RunOutput) -> tuple[int, int] | None:
    """How many events each of the two has in the period that both cover, or None if they cannot be compared."""
    new = run.artifact
    old = previous.artifact
    if any(new.settings.get(name) != old.settings.get(name) for name in SETTINGS_THAT_SELECT_EVENTS):
        return None
    if new.timeline and old.timeline and old.cutoff:
        start = max(filter(None, [_window_start(new), _window_start(old)]), default=None)
        try:
            before = Timeline.read(old.timeline).events_between(start, old.cutoff)
        except DamagedFileError as error:
            logger.warning("%s %s, so only the totals of the two runs are compared.", error.uri, error.fault)
        else:
            return Timeline.read(new.timeline).events_between(start, old.cutoff), before
    # Input without times, and runs of format 1, have only their totals. A window may rightly lower those.
    if new.settings["window"]:
        return None
    return run.manifest.counters["ROWS_USED"], previous.manifest.counters["ROWS_USED"]


def _window_start(run: PublishedRun) -> datetime | None:
    if not run.settings["window"] or not run.cutoff:
        return None
    # The extra hour allows for a change of the clocks, because a window is counted in local days.
    return run.cutoff - timedelta(days=run.settings["window"]) + timedelta(hours=1)
