"""Reads pieces of files into clean tables, keeping count of lines and of faults."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks import ids
from itemcf_tasks.engines import Engine
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings import formats, times
from itemcf_tasks.ratings.cleaning import Rules, clean
from itemcf_tasks.ratings.columns import Wanted
from itemcf_tasks.ratings.formats import Fault, Piece
from itemcf_tasks.ratings.layout import PARQUET, Layout, settle
from itemcf_tasks.ratings.sources import Source, has_changed
from itemcf_tasks.ratings.text import Unreadable
from itemcf_tasks.settings.reading import SIDE_FILES, ReadingSettings, SideFileSettings


@dataclass
class Report:
    """What one piece held. Lines count from the piece's start, since a task does not know what came before."""

    rows: int = 0
    anonymous: int = 0
    malformed: int = 0
    lines: int = 0
    faults: list[Fault] = field(default_factory=list)
    fatal: Fault | None = None
    is_split_in_quotes: bool = False


def read_piece(piece: Piece, rows: int, rules: Rules, report: Report) -> Iterator[pa.Table]:
    try:
        for raw in formats.read(piece, rows):
            cleaned = clean(raw, piece.layout, rules)
            report.rows += cleaned.rows
            report.anonymous += cleaned.anonymous
            report.malformed += cleaned.malformed
            report.faults += [Fault(report.lines + line, cause, text[:500]) for line, cause, text in cleaned.faults]
            report.faults = sorted(report.faults)[: rules.most_faults]
            report.lines += raw.lines
            if report.malformed >= rules.most_faults and raw.lines:
                return
            yield cleaned.table
    except Unreadable as error:
        report.fatal = Fault(report.lines + error.line, str(error), "")
    except formats.SplitInQuotes:
        report.is_split_in_quotes = True


def locate_faults(reports: Sequence[tuple[Piece, Report]], allowed: int | None) -> list[tuple[str, Fault]]:
    """Faults under their file's own line numbers. Raises at the first that is one too many."""
    found: list[tuple[str, Fault]] = []
    lines: dict[str, int] = {}
    for piece, report in reports:
        uri, unit = piece.layout.source.uri, "row" if piece.layout.format == PARQUET else "line"
        before = lines.get(uri, 0)
        found += [(uri, fault._replace(line=before + fault.line)) for fault in report.faults]
        if len(found) > (allowed or 0):
            line, cause, text = found[-len(report.faults) :][(allowed or 0) - len(found) + len(report.faults)][1]
            fix = (
                "" if allowed is None else f"\nMend it, or raise --max-bad-rows (now {allowed}) to set such rows aside."
            )
            raise ItemcfError(f"{uri}, {unit} {line}: {cause}\n    {text[:200]}{fix}")
        if report.fatal:
            raise ItemcfError(f"{uri}, {unit} {before + report.fatal.line}: {report.fatal.cause}")
        lines[uri] = before + report.lines
    return found


def settle_day_order(layouts: list[Layout], rows: int, engine: Engine) -> list[Layout]:
    """Whether 01/02 is in January. Where the samples leave it open, all the dates are asked."""
    orders = {order for layout in layouts for order in layout.day_orders}
    if orders == {None}:
        orders = orders.union(*engine.map(_day_orders, [(layout, rows) for layout in layouts]))
    if orders == {None} or {True, False} <= orders:
        uri = next(layout.source.uri for layout in layouts if layout.day_orders)
        raise ItemcfError(
            f"{uri}: day and month cannot be told apart in the times: give --time-format, "
            "such as '%d/%m/%Y %H:%M' or '%m/%d/%Y'"
        )
    day_first = next((order for order in orders if order is not None), None)
    return [replace(layout, times=replace(layout.times, day_first=day_first)) for layout in layouts]


def _day_orders(task: tuple[Layout, int]) -> set[bool | None]:
    layout, rows = task
    try:
        for raw in formats.read(Piece(layout, None, 0), rows) if "time" in layout.positions else []:
            starts = pc.utf8_slice_codeunits(raw.table["time"].cast(pa.string()).drop_null(), 0, 11)
            if orders := times.day_orders(pc.unique(starts).to_pylist()) - {None}:
                return orders
    except Unreadable:  # the reading proper reports it, with its line
        pass
    return set()


def _list_layouts(name: str, found: list[Source], settings: SideFileSettings) -> list[Layout]:
    roles = SIDE_FILES[name]
    wanted = Wanted(roles, is_lenient=roles == ("user", "item"))
    return settle({source: source.uri for source in found}, wanted, ReadingSettings(encoding=settings.encoding))


def describe_lists(side_files: dict[str, list[Source]], settings: SideFileSettings) -> list[str]:
    lines = (
        f"{name}: {layout.describe(is_ratings=False)}"
        for name, found in side_files.items()
        for layout in _list_layouts(name, found, settings)
    )
    return list(dict.fromkeys(lines))


def read_list(name: str, found: list[Source], settings: SideFileSettings) -> Iterator[dict[str, pa.Array]]:
    """The columns of the side file that this setting names, a chunk at a time. It may have no bad rows."""
    for layout in _list_layouts(name, found, settings):
        piece, report = Piece(layout, None, 0), Report()
        for table in read_piece(piece, settings.block_ratings, Rules(None, 0, 1), report):
            columns = {role: table[role].combine_chunks() for role in SIDE_FILES[name]}
            yield {role: cells if role == "title" else _decoded(cells) for role, cells in columns.items()}
        locate_faults([(piece, report)], allowed=None)
    for source in filter(has_changed, found):
        raise ItemcfError(
            f"{source.uri} has changed since the run started: run again, or clear readRatings and all after it"
        )


def _decoded(encoded: pa.DictionaryArray) -> pa.Array:
    decoded = encoded.dictionary_decode()
    return ids.narrow(decoded) if ids.is_text(decoded) else decoded
