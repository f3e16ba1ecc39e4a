"""Reads pieces of files into clean tables, and keeps count of their lines and faults."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings.cleaning import Rules, clean
from itemcf_tasks.ratings.formats.base import SMALL_FILE, Fault, Piece, Raw, SplitInQuotes, Unreadable
from itemcf_tasks.ratings.layout import Layout

_MOST_TOGETHER = 256  # small files, which are all read again if one has a fault
_MISREAD_SHARE = 0.5


@dataclass
class Report:
    """What one piece held. Lines count from the piece's start, since a task does not know what came before it."""

    rows: int = 0
    anonymous: int = 0
    malformed: int = 0
    lines: int = 0
    faults: list[Fault] = field(default_factory=list)
    fatal: Fault | None = None  # nothing after it could be read
    is_split_in_quotes: bool = False

    @property
    def is_flawless(self) -> bool:
        return not self.malformed and not self.fatal


def read_pieces(pieces: Sequence[Piece], rows: int, rules: Rules, reports: list[Report]) -> Iterator[pa.Table]:
    """Clean tables of about `rows` rows at most. A report for each piece is added to `reports`."""
    for group in _groups(pieces):
        layout = group[0].layout
        if len(group) > 1:
            report = Report()
            tables = list(_cleaned(layout.format.read_together(group, rows), layout, rules, report))
            if report.is_flawless:
                reports += [report, *(Report() for _ in group[1:])]
                yield from tables
                continue
        for piece in group:
            reports.append(Report())
            yield from _cleaned(layout.format.read(piece, rows), piece.layout, rules, reports[-1])


def _groups(pieces: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Small files that can be read together, and every other piece by itself."""
    group: list[Piece] = []
    for piece in pieces:
        if group and not (_can_join(group[0], piece) and len(group) < _MOST_TOGETHER):
            yield group
            group = []
        group.append(piece)
    if group:
        yield group


def _can_join(first: Piece, other: Piece) -> bool:
    are_small = all(piece.span is None and piece.cost <= SMALL_FILE for piece in (first, other))
    return are_small and first.layout.reads_like(other.layout)


def _cleaned(chunks: Iterable[Raw], layout: Layout, rules: Rules, report: Report) -> Iterator[pa.Table]:
    try:
        for raw in chunks:
            cleaned = clean(raw, layout, rules)
            faults = [Fault(report.lines + line, cause, text[:500]) for line, cause, text in cleaned.faults]
            report.rows += cleaned.rows
            report.anonymous += cleaned.anonymous
            report.malformed += cleaned.malformed
            report.faults = sorted(report.faults + faults)[: rules.most_faults]
            report.lines += raw.lines
            # A chunk without lines is a part of the next one, which may have an earlier fault.
            if report.malformed >= rules.most_faults and raw.lines:
                return
            yield cleaned.table
    except Unreadable as error:
        report.fatal = Fault(report.lines + error.line, str(error), "")
    except SplitInQuotes:
        report.is_split_in_quotes = True


def locate_faults(reports: Iterable[tuple[Piece, Report]], allowed: int | None) -> list[tuple[str, Fault]]:
    """Each fault with its file, under that file's own line numbers. Raises at the first that is one too many.

    `allowed` is None for a file whose bad rows cannot be set aside.
    """
    found: list[tuple[str, Fault]] = []
    lines_before: dict[tuple[str, str | None], int] = {}
    for piece, report in reports:
        source = piece.layout.source
        before = lines_before.get((source.uri, source.event_type), 0)
        place = f"{source.uri}, {piece.layout.format.row_word}"
        for fault in report.faults:
            if len(found) == (allowed or 0):
                lines = [f"{place} {before + fault.line}: {fault.cause}", f"    {fault.text[:200]}"]
                raise ItemcfError("\n".join(lines + _advice(report, allowed)))
            found.append((source.uri, fault._replace(line=before + fault.line)))
        if report.fatal:
            raise ItemcfError(f"{place} {before + report.fatal.line}: {report.fatal.cause}")
        lines_before[source.uri, source.event_type] = before + report.lines
    return found


def _advice(report: Report, allowed: int | None) -> list[str]:
    if allowed is None:
        return []
    if report.malformed > max(2, _MISREAD_SHARE * report.rows):
        return [f"{report.malformed:,} of {report.rows:,} rows here are bad, so check the columns and their format."]
    return [f"Fix it, or raise --max-bad-rows (now {allowed}) to set such rows aside."]
