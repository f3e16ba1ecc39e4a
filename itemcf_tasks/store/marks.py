"""Marks on exports whose content would pass for ratings, so that no run takes them for its input."""

from collections.abc import Collection

from itemcf_tasks.store import files

FOLDER_MARK = "_SUCCESS"  # Hadoop's own, which may have any content
_OURS = b"Written by itemcf, and never read as ratings.\n"


def mark_folder(folder: str) -> None:
    """Say that a folder of part files is complete, and ours."""
    with files.create(f"{folder}/{FOLDER_MARK}") as sink:
        sink.write(_OURS)


def mark_file(uri: str) -> None:
    """Write a hidden file beside an export, unless that went to standard output, a pipe or a device."""
    if uri != "-" and not uri.startswith(("/dev/", "/proc/")) and files.info(uri).is_file:
        with files.create(mark_of(uri)) as sink:
            sink.write(_OURS)


def mark_of(uri: str) -> str:
    folder, _, name = uri.rpartition("/")
    return f"{folder}/.{name}.itemcf"


def marked(uris: Collection[str]) -> set[str]:
    """The marked files among these, which must include the marks."""
    folders = [uri.rpartition("/")[0] for uri in uris if files.name_of(uri) == FOLDER_MARK and _is_ours(uri)]
    folders += [uri.rpartition("/")[0] for uri in uris if files.name_of(uri) == ".itemcf"]
    parts = tuple(f"{folder}/part-" for folder in folders)
    return {uri for uri in uris if uri.startswith(parts) or mark_of(uri) in uris}


def _is_ours(mark: str) -> bool:
    with files.open_file(mark) as file:
        return bool(file.read(len(_OURS)) == _OURS)
