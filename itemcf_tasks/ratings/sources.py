"""Which files and tables an input names, and the state that each is in."""

import os
import secrets
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, tzinfo
from functools import cache
from typing import NamedTuple

from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings import listing, partitions
from itemcf_tasks.settings import inputs
from itemcf_tasks.store import files, marks

ARROW_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss")
_CHECKED_BYTES = 4096


class Source(NamedTuple):
    """A file or a table, as it was when the run started."""

    uri: str
    size: int  # in bytes; 0 for a table
    version: str  # differs whenever the content does
    event_type: str | None = None  # of all its rows, where the user gave one

    @property
    def is_table(self) -> bool:
        return inputs.is_table(self.uri)

    @property
    def is_hadoop(self) -> bool:
        return not self.is_table and _is_hadoop(self.uri)

    @property
    def day(self) -> date | None:
        """The date of the Hive partition that holds the file."""
        return None if self.is_table else partitions.day_of(self.uri)


@dataclass
class Found:
    sources: list[Source] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)  # the reason, by path


def find(patterns: Sequence[str], engine: Engine | None = None, leave_out: Sequence[str] = ()) -> list[Source]:
    return search(patterns, engine, leave_out).sources


def search(patterns: Sequence[str], engine: Engine | None = None, leave_out: Sequence[str] = ()) -> Found:
    """Each source once, in order of name. `leave_out` names the run's own store and work folder."""
    unique: dict[tuple[str, str | None], Source] = {}
    real_folder = cache(os.path.realpath)
    passed_over: dict[str, str] = {}
    for event_type, place in map(inputs.split_type, patterns):
        if inputs.is_table(place):
            # A database cannot say whether its rows have changed, so every run reads them anew.
            found = Found([Source(place, 0, secrets.token_hex(8))])
        elif _is_hadoop(place):
            found = _search_hadoop(place, engine or Engine())
        else:
            found = _search_files(place, leave_out, is_only_input=len(patterns) == 1)
        passed_over |= found.passed_over
        if not found.sources and not found.passed_over:
            raise ItemcfError(f"no input file at {place}")
        # A shell's `*` also names the store and the exports, and that is no mistake of the user's.
        if not found.sources and listing.OWN_OUTPUT not in found.passed_over.values():
            raise _nothing_at(place, found.passed_over)
        for source in found.sources:
            unique[_real_path(source.uri, real_folder), event_type] = source._replace(event_type=event_type)
    if not unique:
        raise _nothing_at(", ".join(patterns), passed_over)
    sources = sorted(unique.values(), key=lambda source: (source.uri, source.event_type or ""))
    for source in sources:
        passed_over.pop(source.uri, None)  # Another input has named it outright.
    return Found(sources, passed_over)


def _real_path(uri: str, real_folder: Callable[[str], str]) -> str:
    """Resolving every file's whole path would be slow where there are thousands."""
    if not uri.startswith("/"):
        return uri
    if os.path.islink(uri):
        return os.path.realpath(uri)
    folder, _, name = uri.rpartition("/")
    return os.path.join(real_folder(folder or "/"), name)


def _nothing_at(place: str, passed_over: dict[str, str]) -> ItemcfError:
    return ItemcfError("\n".join([f"no input file at {place}", *listing.describe_passed_over(passed_over)]))


def _is_hadoop(uri: str) -> bool:
    return not uri.startswith("/") and uri.partition(":")[0] not in ARROW_SCHEMES


def _search_files(pattern: str, leave_out: Sequence[str], is_only_input: bool) -> Found:
    uris = listing.expand(pattern)
    is_one_file = uris == [pattern]
    is_folder = not is_one_file and files.exists(pattern)
    root = pattern if is_folder else listing.root_of(pattern)
    # A folder's listing has shown all that lies under it, and a glob's has not.
    around = listing.surroundings(uris, [root] if is_folder else {uri.rpartition("/")[0] for uri in uris})
    if not is_folder and not (is_one_file and is_only_input):
        # Neither a name nor a glob lists the marks that lie beside the files.
        around |= {mark for mark in map(marks.mark_of, uris) if files.exists(mark)}
    stores = {} if is_one_file and is_only_input else listing.in_stores(around, leave_out)
    exports = marks.marked(around)

    found = Found()
    tables = listing.table_folders(around)
    for folder, kind in tables.items():
        if listing.why_not_data(f"{folder[len(root) :]}/table") is None:
            found.sources.append(_describe_table(folder, kind, pattern, uris))
    in_tables = tuple(f"{folder}/" for folder in tables)
    for uri in uris:
        reason = None if is_one_file else listing.why_not_data(uri[len(root) :])
        if uri.startswith(in_tables):
            continue
        if uri in stores or uri in exports:
            found.passed_over[stores.get(uri, uri)] = listing.OWN_OUTPUT
        elif reason:
            found.passed_over[uri] = reason
        else:
            found.sources.append(describe(uri))
    return found


def _needs_a_catalogue(folder: str, kind: str) -> ItemcfError:
    return ItemcfError(
        f"{folder} is a table in {kind}'s format, whose files also hold deleted rows: "
        "add it to Spark's catalogue, and run on Spark with the input spark:TABLE"
    )


def _describe_table(folder: str, kind: str, pattern: str, uris: list[str]) -> Source:
    """`uris` are the files that the pattern names."""
    if kind != "Delta":
        raise _needs_a_catalogue(folder, kind)
    if not any(uri.startswith(f"{folder}/_delta_log/") for uri in uris):
        raise ItemcfError(
            f"{pattern} is a part of a Delta table, whose files also hold deleted rows: name the whole table, {folder}"
        )
    from itemcf_tasks.ratings.tables.delta import current_version

    return Source(f"delta:{folder}", 0, current_version(folder))


def _search_hadoop(pattern: str, engine: Engine) -> Found:
    listed = [Source(*file) for file in engine.list_files(pattern)]
    uris = [source.uri for source in listed]
    # Spark's listing leaves out hidden folders unless they are named.
    logs = [uri for log in ("_delta_log", ".hoodie") for uri, _, _ in engine.list_files(f"{pattern}/{log}")]
    tables = listing.table_folders(uris + logs)
    if tables:
        raise _needs_a_catalogue(*tables.popitem())
    stores = listing.in_stores(uris, [])
    found = Found()
    for source in listed:
        name = files.name_of(source.uri)
        reason = None if name == files.name_of(pattern) else listing.why_not_data(name)
        if source.uri in stores:
            found.passed_over[stores[source.uri]] = listing.OWN_OUTPUT
        elif reason:
            found.passed_over[source.uri] = reason
        else:
            found.sources.append(source)
    return found


def describe(uri: str) -> Source:
    """A file's version changes whenever its content does, even if its size and its modification time do not."""
    if files.is_local(uri):
        state = os.stat(uri)
        return Source(uri, state.st_size, f"{state.st_mtime_ns}-{state.st_ctime_ns}-{_checksum(uri, state.st_size)}")
    with files.open_file(uri) as file:
        return Source(uri, file.size(), repr(file.metadata().get("ETag") or files.info(uri).mtime_ns))


def _checksum(path: str, size: int) -> str:
    """Of both ends of the first `size` bytes. It tells a file that has grown from one that was written anew."""
    length = min(size, _CHECKED_BYTES)
    descriptor = os.open(path, os.O_RDONLY)  # A file object would take as long to make as the reading takes.
    try:
        ends = os.pread(descriptor, length, 0) + os.pread(descriptor, length, size - length)
    finally:
        os.close(descriptor)
    return f"{zlib.crc32(ends):08x}"


def has_changed(source: Source) -> bool:
    if source.is_table or source.is_hadoop:  # These are read from a copy.
        return False
    now = describe(source.uri)
    return (now.size, now.version) != (source.size, source.version)


def has_grown(source: Source) -> bool:
    """Whether a local file has been appended to, and has not changed otherwise."""
    if not source.uri.startswith("/") or os.path.getsize(source.uri) <= source.size:
        return False
    return source.version.endswith(_checksum(source.uri, source.size))


def within(found: list[Source], cutoff: datetime | None, window: float | None, zone: tzinfo) -> list[Source]:
    """Leave out the date partitions that cannot hold an event of the run."""
    days = {source.day for source in found if source.day and source.size}
    days = partitions.days_within(days, cutoff, window, zone)
    return [source for source in found if source.day is None or source.day in days]
