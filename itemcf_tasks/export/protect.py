"""Keeps an export from overwriting the store that it reads, or the files that the run was made from."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings import sources
from itemcf_tasks.settings import SIDE_FILES
from itemcf_tasks.settings.inputs import split_type
from itemcf_tasks.store import files, layout


def input_names(ratings: list[str], settings: Mapping[str, Any]) -> list[str]:
    """A run's ratings and side files, as it named them."""
    side_files = [settings[name] for name in SIDE_FILES if settings.get(name)]
    return [*ratings, *side_files]


def check_target(target: str, store: str, inputs: list[str]) -> None:
    if _resolved(target).startswith(tuple(f"{_resolved(store)}/{part}" for part in layout.PARTS)):
        raise ItemcfError(f"{target} is a part of the store: export to another place")
    if is_among(target, inputs):
        raise ItemcfError(f"{target} is an input of this run, so it is not overwritten: export to another place")


def is_among(target: str, inputs: list[str]) -> bool:
    """Whether a run on these inputs would now pick up the file."""
    if not files.info(target).is_file:
        return False
    for name in inputs:
        if _file_system(split_type(name).place) != _file_system(target):
            continue
        with suppress(ItemcfError):  # The input is no longer there.
            if any(_resolved(source.uri) == _resolved(target) for source in sources.find([name])):
                return True
    return False


def _file_system(uri: str) -> str:
    """The scheme and the bucket, or nothing for a local path."""
    return "" if uri.startswith("/") else "/".join(uri.split("/")[:3])


def _resolved(uri: str) -> str:
    return os.path.realpath(uri) if uri.startswith("/") else uri
