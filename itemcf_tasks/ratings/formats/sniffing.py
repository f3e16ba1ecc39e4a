"""Finds a delimited file's delimiter and header, by which reading of its sample looks most like what is wanted.

General sniffers go by regularity alone, and so take `1;2;3,5` or `a b,c d` the wrong way.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings import numbers, times
from itemcf_tasks.ratings.columns import names
from itemcf_tasks.ratings.columns.contents import ENOUGH_ROWS
from itemcf_tasks.ratings.columns.wanted import Wanted
from itemcf_tasks.ratings.formats.base import SAMPLE_ROWS
from itemcf_tasks.ratings.formats.dialect import MAHOUT, SHELL_FOOTER, SHELL_RULE, Dialect
from itemcf_tasks.settings.reading import DELIMITERS

_HEADER_WITHIN = 30  # rows from the top, above which there may be a title
_MAHOUT_LINES = re.compile(rb"(\s*-?\d+[,\t]-?\d+([,\t].*)?(\s+|$)){1,50}$")

Row = list[str]


class Merit(NamedTuple):
    """How good a reading is. Readings are compared by these, in this order."""

    roles_named: int  # by its header
    is_table: bool  # most rows have the same number of fields, and more than one
    third_field: int  # 1 if it holds numbers or dates, -1 if it holds something else, 0 if there is none
    regularity: float


@dataclass(frozen=True)
class Reading:
    """The sample as one delimiter splits it."""

    dialect: Dialect
    skip: int  # lines before the data
    header: Row | None
    width: int
    rows: list[Row]
    roles_named: int = 0

    def merit(self, wanted: Wanted) -> Merit:
        regular = [row for row in self.rows if len(row) == self.width]
        share = len(regular) / len(self.rows) if self.rows else 1.0
        is_table = self.width > 1 and share >= 0.5
        thirds = [row[2] for row in regular if row[2]] if self.width > 2 and wanted.is_ratings else []
        third_field = 0
        if thirds:
            typed = sum(numbers.is_number(cell) or times.looks_like_date(cell) for cell in thirds)
            third_field = 1 if typed > len(thirds) / 2 else -1
        return Merit(self.roles_named, is_table, third_field, round(share, 1) if is_table else -self.width)


def sniff(sample: bytes, wanted: Wanted, like: Dialect | None) -> Reading:
    """`like` is the dialect of a neighbouring file, which decides between equally good readings."""
    readings = [_read_as(Dialect(delimiter), sample, wanted) for delimiter in _delimiters(sample, wanted)]
    merits = [reading.merit(wanted) for reading in readings]
    best = [reading for reading, merit in zip(readings, merits, strict=True) if merit == max(merits)]
    best = [reading for reading in best if reading.dialect == like] or best
    chosen = best[0]
    if len(wanted.roles) == 1 and chosen.width == 1:  # Each line is one id, whatever it holds.
        return _read_as(Dialect("::"), sample, wanted)
    if wanted.is_ratings and not wanted.is_lenient and not chosen.header:
        _check_not_lists(chosen, readings)
    if chosen.width < 2:
        raise ItemcfError(
            f"expected {wanted.needs}, but found only {chosen.rows[0] if chosen.rows else chosen.header}. "
            f"If the delimiter is none of {', '.join(DELIMITERS)}, " + wanted.advice("give --delimiter", "change it")
        )
    _check_no_rival(chosen, best[1:])
    if chosen.header is None and wanted.header is None and not wanted.is_lenient:
        _check_not_pandas_header(chosen.rows)
    return chosen


def _delimiters(sample: bytes, wanted: Wanted) -> list[str]:
    if wanted.is_lenient and _MAHOUT_LINES.match(b"\n".join(sample.split(b"\n")[:50])):
        return [MAHOUT]
    if wanted.delimiter:
        return [wanted.delimiter]
    delimiters = [name for name in DELIMITERS if name != "ctrl-a" or b"\x01" in sample]
    if len(wanted.roles) == 1:  # An id in a list may hold spaces.
        delimiters.remove("spaces")
    return delimiters


def _check_not_lists(chosen: Reading, readings: list[Reading]) -> None:
    """Such a file is not one with some bad rows: setting them aside would leave nonsense."""
    has_headings = any(len(row) == 1 and re.fullmatch(r"\w+:", row[0]) for row in chosen.rows)
    split = [chosen] if chosen.width > 1 else readings
    if has_headings or any(_is_ragged(reading.rows) for reading in split):
        raise ItemcfError(
            "each row must hold one user and one item, but this file seems to hold lists, on lines of different "
            "lengths or under headings: write it again with one row for each user and item"
        )


def _is_ragged(rows: list[Row]) -> bool:
    widths = Counter(map(len, rows))
    return len(widths) >= 3 and max(widths) > 4 and max(widths.values()) < 0.7 * len(rows)


def _check_no_rival(chosen: Reading, others: list[Reading]) -> None:
    delimiter = chosen.dialect.delimiter
    rivals = [other.dialect.delimiter for other in others if other.dialect.delimiter != "spaces"]
    # No id holds these delimiters, and a rival inside a last field that is a number is its decimal comma.
    is_clear = delimiter in ("::", "ctrl-a", "tab") or all(numbers.is_number(row[-1]) for row in chosen.rows)
    if rivals and not is_clear:
        raise ItemcfError(f"the delimiter could be {delimiter} or {rivals[0]}: choose with --delimiter")


def _check_not_pandas_header(rows: list[Row]) -> None:
    """pandas writes 0,1,2 above unnamed columns, which is also a possible row of data."""
    if len(rows) <= ENOUGH_ROWS or not names.is_numbered(rows[0]):
        return
    users = [row[0] for row in rows]
    if "0" not in users[1:] and not names.is_numbered(users[:ENOUGH_ROWS]):
        raise ItemcfError(f"the first row, {','.join(rows[0])}, could be pandas' header: give --header true or false")


def _read_as(dialect: Dialect, sample: bytes, wanted: Wanted) -> Reading:
    records = dialect.records(dialect.normalise(sample), limit=sample.count(b"\n\n") + 4 * SAMPLE_ROWS)
    filled = ((line, row) for line, row in records if any(row) and not is_shell_decoration(row))
    records = list(islice(filled, SAMPLE_ROWS))
    lines = [line for line, _ in records]
    rows = [row for _, row in records]

    header_at, roles_named = _named_header(rows, wanted)
    width = _usual_width(rows if header_at is None else rows[header_at + 1 :])
    if header_at is not None and width > 1 and len(rows[header_at]) == 1:  # It is a title that names a column.
        header_at = None
        roles_named = 0
    if header_at is None:
        header_at = _unnamed_header(rows, width, wanted)
    if header_at is None:
        comments = next((number for number, row in enumerate(rows) if not _is_comment(row, width)), len(rows))
        return Reading(dialect, lines[comments - 1] if comments else 0, None, width, rows[comments:])
    data = rows[header_at + 1 :]
    header = _fitted(rows[header_at], data, width)
    return Reading(dialect, lines[header_at], header, len(header), data, roles_named)


def is_shell_decoration(row: Row) -> bool:
    line = " ".join(row)
    return bool(SHELL_RULE.fullmatch(line) or SHELL_FOOTER.fullmatch(line))


def _usual_width(rows: list[Row]) -> int:
    """In a tie the later rows win, since the first may be a title."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0


def _named_header(rows: list[Row], wanted: Wanted) -> tuple[int | None, int]:
    """Which row names the most roles, and how many."""
    if wanted.header is False:
        return None, 0
    counts = [names.count_named(row, wanted) for row in rows[:_HEADER_WITHIN]]
    return (counts.index(max(counts)), max(counts)) if any(counts) else (None, 0)


def _unnamed_header(rows: list[Row], width: int, wanted: Wanted) -> int | None:
    """Which row is a header of words that we do not know."""
    if wanted.header is False or not rows:
        return None
    first = next((number for number, row in enumerate(rows[:_HEADER_WITHIN]) if len(row) == width), 0)
    return first if wanted.header or _looks_like_header(rows[first], rows[first + 1 :]) else None


def _fitted(header: Row, rows: list[Row], width: int) -> Row:
    """The header without a comment sign. The rows may all end in a delimiter that it lacks, or the reverse."""
    if header[0] == "#" and len(header) > width:
        header = header[1:]
    differs_by_empty_fields = not any(header[width:]) and not any(any(row[len(header) :]) for row in rows)
    if rows and differs_by_empty_fields:
        return (header + [""] * width)[:width]
    return header


def _is_comment(row: Row, width: int) -> bool:
    """Whether a line above headerless data is a comment or a title, and not a short row."""
    is_title = width > 1 and not any(row[1:]) and " " in row[0]
    return is_title or row[0] == "#" or row[0].startswith(("sep=", "# "))


def _looks_like_header(first: Row, rest: list[Row]) -> bool:
    """Words above a column of numbers or codes, or pandas' 0, 1, 2 above a column that holds no such numbers."""
    if not rest or sum(map(bool, first)) < 2:
        return False
    columns = list(zip(*(row for row in rest if len(row) == len(first)), strict=True))
    if names.is_numbered(first):
        return len(rest) >= ENOUGH_ROWS and any(map(_has_no_small_numbers, columns))
    if any(re.match(r"[-+]?\d", cell) for cell in first):
        return False
    return any(cell and _stands_out(cell, column) for cell, column in zip(first, columns, strict=False))


def _has_no_small_numbers(column: tuple[str, ...]) -> bool:
    return not any(re.fullmatch(r"\d{0,8}", cell) for cell in column)


def _stands_out(cell: str, column: tuple[str, ...]) -> bool:
    if all(map(numbers.is_number, column)):
        return True
    are_codes = len(column) >= ENOUGH_ROWS and all(re.search(r"[\d@]", other) for other in column)
    return are_codes and not re.search(r"[\d@]", cell)
