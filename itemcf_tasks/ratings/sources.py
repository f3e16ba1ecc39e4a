"""Which files an input names, and the state that each is in."""

import glob
import os
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from fnmatch import fnmatchcase
from typing import NamedTuple

from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files, layout

ARROW_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss")
_NOT_DATA = re.compile(r"[._].*|(readme|licen[cs]e)\b.*|.*\.md|.*_\$folder\$|~\$.*", re.IGNORECASE)
# Not any date: a partition by signup_date or snapshot_date holds events of other days.
_EVENT = "event|order|invoice|transaction|purchase|sales?|rating|review|activity|interaction|log|created|partition|p"
_MIDNIGHT = r"(?:(?:%20|[ T])00(?:%3A|:)00(?:%3A|:)00(?:\.0+)?)?"
_DAY = re.compile(
    rf"/(?:(?:{_EVENT})?_?(?:date|dt|ds|day))=(\d{{4}})-?(\d\d)-?(\d\d){_MIDNIGHT}/"
    rf"|/year=(\d{{4}})/month=(\d+)/day=(\d+)/",
    re.IGNORECASE,
)


class Source(NamedTuple):
    uri: str
    size: int
    version: str

    @property
    def is_hadoop(self) -> bool:
        return _is_hadoop(self.uri)

    @property
    def day(self) -> date | None:
        """The date of the Hive partition that holds the file."""
        found = _DAY.search(self.uri)
        try:
            return date(*(int(part) for part in found.groups() if part)) if found else None
        except ValueError:
            return None


def _is_hadoop(uri: str) -> bool:
    return not uri.startswith("/") and uri.partition(":")[0] not in ARROW_SCHEMES


def find(patterns: Sequence[str], engine: Engine | None = None, leave_out: Sequence[str] = ()) -> list[Source]:
    """Each file once, in order of name. `leave_out` names stores, which may lie inside an input folder."""
    ours = tuple(f"{store}/{part}" for store in leave_out for part in layout.PARTS)
    found: dict[str, Source] = {}
    for pattern in patterns:
        if _is_hadoop(pattern):
            listed = [Source(*file) for file in (engine or Engine()).list_files(pattern)]
        else:
            listed = [describe(uri) for uri in _expand(pattern) if not uri.startswith(ours)]
        if not listed:
            raise ItemcfError(f"no input file at {pattern}")
        found |= {os.path.realpath(file.uri) if files.is_local(file.uri) else file.uri: file for file in listed}
    return sorted(found.values())


def describe(uri: str) -> Source:
    """A file's version changes whenever its content does, even if its size and its modification time do not."""
    if files.is_local(uri):
        state = os.stat(uri)
        return Source(uri, state.st_size, f"{state.st_mtime_ns}-{state.st_ctime_ns}")
    with files.open_file(uri) as file:
        return Source(uri, file.size(), repr(file.metadata().get("ETag") or files.info(uri).mtime_ns))


def has_changed(source: Source) -> bool:
    return not source.is_hadoop and describe(source.uri) != source


def _expand(pattern: str) -> list[str]:
    if files.info(pattern).is_file:
        return [pattern]
    if files.exists(pattern) or not glob.has_magic(pattern):
        if files.is_local(pattern) and os.path.exists(pattern) and not os.path.isdir(pattern):
            raise ItemcfError(f"{pattern} is a pipe or a device, which cannot be read twice: save it as a file")
        listed = files.listing(pattern, recursive=True)
        return [uri for uri, entry in listed.items() if entry.is_file and _is_data(uri[len(pattern) :])]
    root = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    if files.is_local(pattern):
        matches = glob.glob(pattern, recursive=True)
    else:
        matches = [uri for uri in files.listing(root, recursive=True) if _matches(uri.split("/"), pattern.split("/"))]
    return [uri for match in matches if _is_data(match[len(root) :]) for uri in _expand(match.rstrip("/"))]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if not parts or not pattern:
        return parts == pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern) or len(pattern) == 1
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _is_data(relative: str) -> bool:
    *folders, name = relative.split("/")
    return not _NOT_DATA.fullmatch(name) and not any(f.startswith((".", "_")) and "=" not in f for f in folders)


def within(found: list[Source], cutoff: datetime | None, window: float | None, zone: tzinfo) -> list[Source]:
    """Leave out date partitions that cannot hold an event of the range, whether their days are UTC's or local."""

    def starts(day: date) -> list[datetime]:
        return [datetime.combine(day, time(), reading) for reading in (UTC, zone)]

    days = {source.day for source in found if source.day and source.size}
    if cutoff:
        days = {day for day in days if min(starts(day)) < cutoff}
    if window and days:
        earliest = window_start(cutoff or min(starts(max(days))), window, zone)
        days = {day for day in days if max(starts(day + timedelta(days=1))) > earliest}
    return [source for source in found if source.day is None or source.day in days]


def window_start(cutoff: datetime, window: float, zone: tzinfo) -> datetime:
    """Counted in local days, so that a window starts at midnight also across a change of the clocks."""
    return cutoff.astimezone(zone) - timedelta(days=window)
