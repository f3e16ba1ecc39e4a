"""The files under a path or a glob, and which of them hold no data."""

import glob
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files, layout, marks

OWN_OUTPUT = "written by itemcf"
EMPTY = "empty"

_DATA_ENDING = re.compile(r".*\.(csv|tsv|dat|jsonl?|ndjson|parquet)(\.\w+)?", re.IGNORECASE)
_README = re.compile(r"(?i:readme|licen[cs]e)(\.\w+)?|(README|LICEN[CS]E)\b.*")
_NAMES_PASSED_OVER = {
    "hidden": re.compile(r"[._].*|.*_\$folder\$|~\$.*"),
    "not data": re.compile(r".*\.(md|toml)", re.IGNORECASE),
    "unfinished": re.compile(r".*\.(part|partial|filepart|te?mp|(cr)?download|inprogress|_COPYING_)", re.IGNORECASE),
    "a backup": re.compile(r".*(~|\.bak|\.orig)", re.IGNORECASE),
}
_TEMPORARY_WORK = re.compile(r"(.*/itemcf-[0-9a-f]{8})/work/")
_TABLE_SIGN = re.compile(
    r"(?P<folder>.*?)/(?:(?P<Delta>_delta_log/.*)|(?P<Hudi>\.hoodie/.*)|(?P<Iceberg>metadata/[^/]*\.metadata\.json.*))"
)


def expand(pattern: str) -> list[str]:
    """Every file that a path, a folder or a glob names, hidden ones too."""
    if files.info(pattern).is_file:
        return [pattern]
    if files.exists(pattern) or not glob.has_magic(pattern):
        if files.is_local(pattern) and os.path.exists(pattern) and not os.path.isdir(pattern):
            raise ItemcfError(f"{pattern} is a pipe or a device, which cannot be read twice: save it as a file")
        return [uri for uri, entry in files.listing(pattern, recursive=True).items() if entry.is_file]
    if files.is_local(pattern):
        matches = glob.glob(pattern, recursive=True)
    else:
        listed = files.listing(root_of(pattern), recursive=True)
        matches = [uri for uri in listed if _matches(uri.split("/"), pattern.split("/"))]
    return [uri for match in matches for uri in expand(match.rstrip("/"))]


def root_of(pattern: str) -> str:
    """The folder in front of a glob's first wildcard."""
    return re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]


def _matches(parts: list[str], pattern: list[str]) -> bool:
    if not parts or not pattern:
        return parts == pattern
    if pattern[0] == "**":
        return len(pattern) == 1 or _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def why_not_data(relative_path: str) -> str | None:
    """Judged by the part of a file's path that the user did not write out."""
    *folders, name = relative_path.split("/")
    if any(folder.startswith((".", "_")) and "=" not in folder for folder in folders):
        return "hidden"
    if _README.fullmatch(name) and not _DATA_ENDING.fullmatch(name):
        return "not data"
    for reason, pattern in _NAMES_PASSED_OVER.items():
        if pattern.fullmatch(name):
            return reason
    return None


def surroundings(uris: Collection[str], folders: Iterable[str]) -> set[str]:
    """The files, and whatever marks one of the folders, or a folder above it, as a store, an export or a table."""
    found = set(uris)
    seen = set()
    for folder in folders:
        while folder and not folder.endswith(("/", ":")) and folder not in seen:
            seen.add(folder)
            with suppress(OSError):  # We may have no right to look above the input.
                found |= _signs_in(folder)
            folder = folder.rpartition("/")[0]
    return found


def _signs_in(folder: str) -> set[str]:
    found = {f"{folder}/{name}" for name in (layout.MARKER, marks.FOLDER_MARK) if files.exists(f"{folder}/{name}")}
    found |= {f"{folder}/{name}/" for name in ("_delta_log", ".hoodie") if files.exists(f"{folder}/{name}")}
    if files.exists(f"{folder}/data") and files.exists(f"{folder}/metadata"):
        found |= set(files.children(f"{folder}/metadata"))
    return found


def table_folders(uris: Iterable[str]) -> dict[str, str]:
    """The folders whose files must not be read one by one, because a log says which of them count."""
    signs = filter(None, map(_TABLE_SIGN.fullmatch, uris))
    return {sign["folder"]: str(sign.lastgroup) for sign in signs}


def in_stores(uris: Collection[str], stores: Iterable[str]) -> dict[str, str]:
    """The files that belong to any store, each with that store. `stores` need no marker to be known."""
    homes = {*stores, *(uri.rpartition("/")[0] for uri in uris if files.name_of(uri) == layout.MARKER)}
    homes |= {found[1] for found in map(_TEMPORARY_WORK.match, uris) if found}
    found: dict[str, str] = {}
    for home in homes:
        parts = tuple(f"{home}/{part}" for part in layout.PARTS)
        found |= {uri: home for uri in uris if uri.startswith(parts)}
    return found


def describe_passed_over(reasons: dict[str, str], most: int = 10) -> list[str]:
    """One line for each reason. `reasons` is by path."""
    lines = []
    for reason in dict.fromkeys(reasons.values()):
        paths = [path for path, own in reasons.items() if own == reason]
        more = f" and {len(paths) - most:,} more" if len(paths) > most else ""
        lines.append(f"Passed over as {reason}: {', '.join(paths[:most])}{more}")
    return lines
