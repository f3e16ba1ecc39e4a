"""Reads the files beside the ratings: lists of users, items and pairs, and the catalogue."""

from collections.abc import Iterator

import pyarrow as pa

from itemcf_tasks import ids
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings.cleaning import Rules
from itemcf_tasks.ratings.columns import names
from itemcf_tasks.ratings.columns.wanted import ID_ROLES, Wanted
from itemcf_tasks.ratings.formats.base import Piece
from itemcf_tasks.ratings.layout import InputFile, Layout
from itemcf_tasks.ratings.pieces import Report, locate_faults, read_pieces
from itemcf_tasks.ratings.sampling import Sampler
from itemcf_tasks.ratings.sources import Source, has_changed
from itemcf_tasks.settings.reading import SIDE_FILES, ReadingSettings, SideFileSettings


def list_wanted(name: str) -> Wanted:
    roles = SIDE_FILES[name]
    if "title" in roles:
        needs = "a catalogue, with a column of items and at least one more, such as their titles"
        return Wanted(roles, needs, optional=frozenset(["title"]))
    return Wanted(roles, f"{' and '.join(roles)} fields", is_lenient=roles == ID_ROLES)


def list_layouts(name: str, found: list[Source], settings: SideFileSettings) -> list[Layout]:
    """`name` is the setting that names the files."""
    for source in found:
        if source.is_table:
            raise ItemcfError(f"{name} must be a file, but {source.uri} is a table: save it as CSV or Parquet")
    sampler = Sampler(list_wanted(name), ReadingSettings(encoding=settings.encoding))
    return sampler.settle([InputFile(source, source.uri, source.size, settings.encoding) for source in found])


def describe_lists(side_files: dict[str, list[Source]], settings: SideFileSettings) -> list[str]:
    lines = []
    for name, found in side_files.items():
        layouts = {layout.source: layout for layout in list_layouts(name, found, settings)}
        for source in found:
            how = _describe(name, layouts[source]) if source in layouts else f"{source.uri} is empty"
            lines.append(f"{name}: {how}")
    return list(dict.fromkeys(lines))


def _describe(name: str, layout: Layout) -> str:
    how = layout.describe(is_ratings=False)
    if name == "catalog" and sum(map(len, item_candidates(layout))) > 1:
        how += "; another column of ids is the item if it suits the ratings better"
    return how


def item_candidates(catalog: Layout) -> list[list[int]]:
    """The positions of the columns that are named like items, in groups from the surest names to the weakest."""
    tiers = names.tiers(catalog.names or [], "item", list_wanted("catalog"))
    return [[position for position in tier if position != catalog.positions.get("title")] for tier in tiers]


def read_list(name: str, found: list[Source], settings: SideFileSettings) -> Iterator[dict[str, pa.Array]]:
    """The ids in the files that a setting names, by role and a chunk at a time."""
    for layout in list_layouts(name, found, settings):
        for table in read_whole(layout, settings):
            yield {role: decoded_ids(table[role]) for role in ID_ROLES if role in SIDE_FILES[name]}
    check_unchanged(found)


def read_whole(layout: Layout, settings: SideFileSettings) -> Iterator[pa.Table]:
    """Clean tables from a file that may have no bad rows."""
    piece = Piece(layout, None, layout.file.size)
    reports: list[Report] = []
    yield from read_pieces([piece], settings.block_ratings, Rules(), reports)
    locate_faults([(piece, reports[0])], allowed=None)


def check_unchanged(found: list[Source]) -> None:
    changed = [source.uri for source in found if has_changed(source)]
    if changed:
        raise ItemcfError(
            f"{changed[0]} has changed since the run started: run again, or clear readRatings and all after it"
        )


def decoded_ids(column: pa.ChunkedArray) -> pa.Array:
    decoded = column.combine_chunks().dictionary_decode()
    return ids.narrow(decoded) if ids.is_text(decoded) else decoded
