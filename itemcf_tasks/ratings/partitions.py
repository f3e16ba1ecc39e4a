"""Hive partitions by date, such as the folder `date=2026-03-31`."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

# Not every date will do: a partition by signup_date or snapshot_date holds events of other days.
_EVENT = "event|order|invoice|transaction|purchase|sales?|rating|review|activity|interaction|log|created|partition|p"
_MIDNIGHT = r"(?:(?:%20|[ T])00(?:%3A|:)00(?:%3A|:)00(?:\.0+)?)?"
_DAY = re.compile(
    rf"/(?:(?:{_EVENT})?_?(?:date|dt|ds|day))=(\d{{4}})-?(\d\d)-?(\d\d){_MIDNIGHT}/"
    rf"|/year=(\d{{4}})/month=(\d+)/day=(\d+)/",
    re.IGNORECASE,
)


def day_of(uri: str) -> date | None:
    """The date of the partition that holds a file."""
    found = _DAY.search(uri) if "=" in uri else None
    if not found:
        return None
    try:
        return date(*(int(part) for part in found.groups() if part))
    except ValueError:
        return None


def days_within(days: set[date], cutoff: datetime | None, window: float | None, zone: tzinfo) -> set[date]:
    """The days that can hold an event of the run, whether they are UTC's days or local ones."""

    def starts(day: date) -> list[datetime]:
        return [datetime.combine(day, time(), UTC), datetime.combine(day, time(), zone)]

    if cutoff:
        days = {day for day in days if min(starts(day)) < cutoff}
    if window and days:
        earliest = window_start(cutoff or min(starts(max(days))), window, zone)
        days = {day for day in days if max(starts(day + timedelta(days=1))) > earliest}
    return days


def window_start(cutoff: datetime, window: float, zone: tzinfo) -> datetime:
    """Counted in local days, so that a window starts at midnight also across a change of the clocks."""
    return cutoff.astimezone(zone) - timedelta(days=window)
