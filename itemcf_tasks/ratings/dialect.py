"""How a delimited file separates its fields, and where its data starts."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings import columns, numbers, times
from itemcf_tasks.ratings.columns import Wanted
from itemcf_tasks.ratings.text import MAX_LINE

# In order of preference.
SEPARATORS = {"::": "\x1f", "tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "spaces": " "}
MAHOUT = "comma or tab"
SAMPLE_ROWS = 300
_TITLE_ROWS = 30
_FOOTER = re.compile(r"\(\d+ rows?( affected)?\)")  # a database shell's, which says nothing of the delimiter
_ENOUGH = 10  # rows to show what a column is like


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    skip: int  # lines before the data
    header: list[str] | None
    width: int

    @property
    def separator(self) -> str:
        return SEPARATORS.get(self.delimiter, ",")


def normalise(chunk: bytes, delimiter: str) -> bytes:
    """The same lines, separated by the one character that a CSV reader takes."""
    if delimiter == "::":
        return chunk.replace(b"::", b"\x1f")
    if delimiter == MAHOUT:
        return chunk.replace(b"\t", b",")
    if delimiter != "spaces":
        return re.sub(rb'([,;|]) +(?=")', rb"\1", chunk) if _is_spaced_out(chunk, delimiter) else chunk
    if b'"' in chunk:
        chunk = re.sub(rb'("[^"\r\n]*")|[ \t]+', lambda found: found[1] or b" ", chunk)
    else:
        chunk = chunk.replace(b"\t", b" ")
        while b"  " in chunk:
            chunk = chunk.replace(b"  ", b" ")
    for padded in (b" \r", b"\r ", b" \n", b"\n "):
        chunk = chunk.replace(padded, padded.strip(b" "))
    return chunk.strip(b" ")


def _is_spaced_out(chunk: bytes, delimiter: str) -> bool:
    """Whether quoted fields follow a space, as in `1, "a"`. Inside quotes, a quote would be doubled."""
    mark = re.escape(SEPARATORS[delimiter]).encode()
    return b'"' in chunk and bool(
        re.search(mark + rb' +"[^"\r\n' + mark + rb'][^"\r\n]*" *(' + mark + rb"|\r|\n)", chunk)
    )


def records(chunk: bytes, separator: str, limit: int | None = None) -> list[tuple[int, list[str]]]:
    """Each record's last line, counted from 1, and its fields."""
    csv.field_size_limit(max(csv.field_size_limit(), 64 * MAX_LINE))
    reader = csv.reader(io.StringIO(chunk.decode(), newline=""), delimiter=separator)
    return [(reader.line_num, [field.strip() for field in row]) for row in islice(reader, limit)]


def sniff(sample: bytes, wanted: Wanted, like: Dialect | None) -> tuple[Dialect, list[list[str]]]:
    """The dialect under which the sample looks most like what is wanted, and its rows.

    General sniffers go by regularity alone, and take `1;2;3,5` or `a b,c d` the wrong way.
    """
    names = [wanted.delimiter] if wanted.delimiter else list(SEPARATORS)
    if wanted.is_lenient and re.match(
        rb"(\s*-?\d+[,\t]-?\d+([,\t].*)?(\s+|$)){1,50}$", b"\n".join(sample.split(b"\n")[:50])
    ):
        names = [MAHOUT]
    readings = [_reading(sample, name, wanted) for name in names if len(wanted.roles) > 1 or name != "spaces"]
    readings = readings or [_reading(sample, "spaces", wanted)]
    merit = max(merit for merit, _, _ in readings)
    best = [(dialect, rows) for own, dialect, rows in readings if own == merit]
    best = [reading for reading in best if like and reading[0].delimiter == like.delimiter] or best
    dialect, rows = best[0]
    if len(wanted.roles) == 1 and dialect.width == 1:  # one id a line, whatever it holds
        return _reading(sample, "::", wanted)[1:]
    if dialect.width < 2:
        raise ItemcfError(f"expected user and item fields, split by {', '.join(SEPARATORS)}, but found {rows[:1]}")
    rivals = [other.delimiter for other, _ in best[1:] if other.delimiter != "spaces"]
    if rivals and dialect.delimiter not in ("::", "tab") and not all(numbers.is_number(row[-1]) for row in rows):
        raise ItemcfError(f"the delimiter could be {dialect.delimiter} or {rivals[0]}: choose with --delimiter")
    is_open = dialect.header is None and wanted.header is None and not wanted.is_lenient and len(rows) > _ENOUGH
    users = [row[0] for row in rows]
    if is_open and columns.is_numbered(rows[0]) and "0" not in users[1:] and not columns.is_numbered(users[:_ENOUGH]):
        raise ItemcfError(f"the first row, {','.join(rows[0])}, could be pandas' header: give --header true or false")
    return dialect, rows


def _reading(sample: bytes, name: str, wanted: Wanted) -> tuple[tuple[float, ...], Dialect, list[list[str]]]:
    found = records(normalise(sample, name), SEPARATORS.get(name, ","), sample.count(b"\n\n") + 4 * SAMPLE_ROWS)
    lines = [(line, row) for line, row in found if any(row) and not _FOOTER.fullmatch(" ".join(row))][:SAMPLE_ROWS]
    top = lines[:_TITLE_ROWS]
    named = [columns.count_named(row, wanted) if wanted.header is not False else 0 for _, row in top]
    at = named.index(max(named)) if any(named) else None
    rows = [row for _, row in lines[0 if at is None else at + 1 :]]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0
    if at is not None and width > 1 and len(top[at][1]) == 1:  # a title that happens to name a column
        at, named, rows = None, [], [row for _, row in lines]
    if at is None and wanted.header is not False:
        first = next((k for k, (_, row) in enumerate(top) if len(row) == width), 0)
        if wanted.header or _looks_like_header(rows[first : first + 1], rows[first + 1 :]):
            at, rows = first, rows[first + 1 :]
    if at is not None and top:
        header = top[at][1][1:] if top[at][1][0] == "#" and len(top[at][1]) > width else top[at][1]
        # Rows may all end in a delimiter that the header lacks, or the reverse.
        is_padded = width != len(header) and not any(header[width:]) and not any(any(r[len(header) :]) for r in rows)
        width = width if is_padded and rows else len(header)
        dialect = Dialect(name, top[at][0], (header + [""] * width)[:width], width)
    else:
        comments = next((k for k, row in enumerate(rows) if not _is_comment(row, width)), len(rows))
        dialect, rows = Dialect(name, lines[comments - 1][0] if comments else 0, None, width), rows[comments:]
    regular = [row for row in rows if len(row) == width]
    share = len(regular) / len(rows) if rows else 1.0
    thirds = [row[2] for row in regular if width > 2 and row[2] and "value" in wanted.roles]
    typed = sum(numbers.is_number(cell) or times.looks_like_date(cell) for cell in thirds)
    third = 0 if not thirds else 1 if typed > len(thirds) / 2 else -1
    is_table = width > 1 and share >= 0.5
    return (max(named, default=0), is_table, third, round(share, 1) if is_table else -width), dialect, rows


def _is_comment(row: list[str], width: int) -> bool:
    """A line above headerless data that is a comment, or a title of words and not a short row."""
    is_title = width > 1 and not any(row[1:]) and " " in row[0]
    return row[0].startswith("sep=") or row[0].startswith("# ") or row[0] == "#" or is_title


def _looks_like_header(first: list[list[str]], rest: list[list[str]]) -> bool:
    """Words above a column of numbers or codes, or pandas' 0, 1, 2 above what no such number could be."""
    if not first or not rest or sum(map(bool, first[0])) < 2:
        return False
    below = list(zip(*(row for row in rest if len(row) == len(first[0])), strict=True))
    if columns.is_numbered(first[0]):
        return len(rest) >= _ENOUGH and any(not any(re.fullmatch(r"\d{0,8}", c) for c in column) for column in below)
    if any(re.search(r"^[-+]?\d", cell) for cell in first[0]):
        return False
    return any(cell and _stands_out(cell, column) for cell, column in zip(first[0], below, strict=False))


def _stands_out(cell: str, column: tuple[str, ...]) -> bool:
    are_codes = len(column) >= _ENOUGH and all(re.search(r"[\d@]", other) for other in column)
    return all(map(numbers.is_number, column)) or (are_codes and not re.search(r"[\d@]", cell))
