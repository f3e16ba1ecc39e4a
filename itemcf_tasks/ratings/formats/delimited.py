"""CSV and its relatives."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from itemcf_tasks.ratings import numbers, times
from itemcf_tasks.ratings.columns.wanted import Wanted
from itemcf_tasks.ratings.formats import text
from itemcf_tasks.ratings.formats.base import Fault, Format, Piece, Raw, Sample, SplitInQuotes, Unreadable
from itemcf_tasks.ratings.formats.dialect import Dialect
from itemcf_tasks.ratings.formats.sniffing import is_shell_decoration, sniff
from itemcf_tasks.ratings.layout import InputFile, Layout

_MAHOUT_LIST = re.compile(rb"[^\t\n]+\t\[[^\t\n]+:[-\d.eE+]+\]\r?(\n|$)")


@dataclass(frozen=True)
class Delimited(text.TextFormat):
    name = "delimited text"
    is_untyped = True

    dialect: Dialect
    preamble: bytes = b""  # the lines before the data: a title, comments, the header
    has_header: bool = False
    first_row: tuple[str, ...] = ()
    is_lenient: bool = False  # as in Mahout: the value is optional, and more fields are ignored
    is_from_shell: bool = False  # psql draws a rule under the header, and counts the rows at the end

    @classmethod
    def recognises(cls, file: InputFile) -> bool:
        return True

    @classmethod
    def sample(cls, file: InputFile, wanted: Wanted, like: Format | None) -> Sample:
        head = text.sample(file)
        if not head.strip(b' \t\r\n,;|"'):
            return Sample(cls(Dialect("comma")), None, 0, [])
        if wanted.is_ratings and _MAHOUT_LIST.match(head):  # These are our recommendations, in Mahout's text.
            return Sample(cls(Dialect("tab")), ["user", "item", "score", "rank"], 4, [])
        reading = sniff(head, wanted, like.dialect if isinstance(like, Delimited) else None)
        format = cls(
            dialect=reading.dialect,
            preamble=head[: text.skip_lines(head, reading.skip)],
            has_header=bool(reading.header),
            first_row=tuple(reading.rows[0]) if reading.rows else (),
            is_lenient=wanted.is_lenient and not reading.header,
            is_from_shell=bool(reading.header) and b"-+-" in head,
        )
        # A long sample without rows is all empty lines, and rows may follow it.
        rows = reading.rows or ([[]] if len(head) >= text.SAMPLE_BYTES else [])
        return Sample(format, reading.header, reading.width, rows)

    def describe(self) -> str:
        words = [self.name]
        if len(self.first_row) != 1:
            words.append(f"split on {self.dialect.delimiter}")
        words.append("header" if self.has_header else "no header")
        return ", ".join(words)

    @property
    def header_bytes(self) -> int:
        return len(self.preamble)

    @property
    def may_group_by_point(self) -> bool:
        return self.dialect.separator != "," and not self.is_lenient

    def also_fits(self, file: InputFile, layout: Layout) -> bool:
        head = text.sample(file)
        if not head.startswith(self.preamble):
            return False
        data = head[len(self.preamble) :]
        records = self.dialect.records(self.dialect.normalise(data[: text.skip_lines(data, 1)]))
        row = records[0][1] if records else []
        if len(row) != len(self.first_row) or len(row) != layout.width:
            return False
        time = layout.positions.get("time")
        if time is not None and times.numeric_format([row[time]]) != times.numeric_format([self.first_row[time]]):
            return False
        if self.has_header:
            return True
        # Without a header, only numbers in the same places show that the first row is data of the same kind.
        are_numbers = list(map(numbers.is_number, row))
        return any(are_numbers) and are_numbers == list(map(numbers.is_number, self.first_row))

    def read(self, piece: Piece, rows: int) -> Iterator[Raw]:
        starts_the_file = piece.span is None or piece.span[0] == 0
        skip = len(self.preamble.splitlines()) if starts_the_file else 0
        for chunk in text.chunks(piece, rows, self._ends_outside_quotes):
            data = chunk[text.skip_lines(chunk, skip) :]
            yield from self._parse(data, piece.layout, lines_before=skip, is_byte_range=piece.span is not None)
            skip = 0

    def read_together(self, pieces: Sequence[Piece], rows: int) -> Iterator[Raw]:
        data = b"".join(text.whole(piece.layout.file)[len(self.preamble) :] for piece in pieces)
        yield from self._parse(data, pieces[0].layout, lines_before=0, is_byte_range=False)

    def _ends_outside_quotes(self, chunk: bytes) -> bool:
        return b'"' not in chunk or self.dialect.is_well_quoted(self.dialect.normalise(chunk))

    def _parse(self, data: bytes, layout: Layout, lines_before: int, is_byte_range: bool) -> Iterator[Raw]:
        data = self.dialect.normalise(data)
        faults: list[Fault] = []
        if not self.dialect.is_well_quoted(data):
            if is_byte_range:
                raise SplitInQuotes
            data, faults = self.dialect.without_open_quotes(data, first_line=lines_before + 1)
        chunk = _Chunk(data, layout, self.dialect, lines_before)

        usable: dict[int, dict[str, str]] = {}  # by the record's number
        for record, fields in chunk.ragged_records():
            if self._is_usable(fields, layout):
                padded = fields + [""] * (layout.width + 1)  # Mahout's optional value lies beyond the width.
                usable[record] = {role: padded[position] for role, position in layout.positions.items()}
            elif not (self.is_from_shell and is_shell_decoration(fields)):
                amount = "few" if len(fields) < layout.width else "many"
                line, content = chunk.locate_record(record)
                faults.append(Fault(line, f"too {amount} fields ({len(fields)}, not {layout.width})", content))
        if usable:
            records = list(usable)
            table = chunk.restored(pa.Table.from_pylist(list(usable.values())))
            yield Raw(table, 0, lambda row: chunk.locate_record(records[row]))
        yield Raw(chunk.restored(chunk.table), lines_before + chunk.line_count, chunk.locate_row, faults)

    def _is_usable(self, fields: list[str], layout: Layout) -> bool:
        """Whether a row with the wrong number of fields can be read all the same."""
        if not any(fields) or (self.is_lenient and len(fields) >= 2):
            return True
        if len(fields) > layout.width:
            return not any(fields[layout.width :])
        return layout.names is not None and not any(layout.names[len(fields) :])


class _Chunk:
    """Normalised lines as Arrow parses them. Records are numbered from 1, and a quoted one may have several lines."""

    def __init__(self, data: bytes, layout: Layout, dialect: Dialect, lines_before: int) -> None:
        self._data = data
        self._layout = layout
        self._dialect = dialect
        self._lines_before = lines_before
        self._has_quotes = b'"' in data
        self._ragged: dict[int, str] = {}  # the text of the records with the wrong number of fields
        self.table = self._parse()

    @property
    def _record_count(self) -> int:
        return len(self.table) + len(self._ragged) if self._data else 0

    @property
    def line_count(self) -> int:
        return text.count_line_ends(self._data) if self._has_quotes else self._record_count

    def ragged_records(self) -> Iterator[tuple[int, list[str]]]:
        records = self._dialect.records("\n".join(self._ragged.values()).encode())
        for number, (_, fields) in zip(self._ragged, records, strict=False):
            yield number, fields

    def restored(self, table: pa.Table) -> pa.Table:
        """Undo what `normalise` did inside quotes."""
        separator = self._dialect.separator
        if not self._has_quotes or separator == self._dialect.mark:
            return table
        for position, column in enumerate(table.columns):
            if column.type == pa.string():
                restored = pc.replace_substring(column, separator, self._dialect.mark)
                table = table.set_column(position, table.column_names[position], restored)
        return table

    def locate_row(self, row: int) -> tuple[int, str]:
        return self.locate_record(self._regular_records[row] if self._ragged else row + 1)

    def locate_record(self, record: int) -> tuple[int, str]:
        line = self._first_lines[record - 1] if self._has_quotes else record
        content = self._lines[line - 1].decode().replace(self._dialect.separator, self._dialect.mark)
        return self._lines_before + line, content

    @cached_property
    def _lines(self) -> list[bytes]:
        return self._data.splitlines()

    @cached_property
    def _first_lines(self) -> list[int]:
        return [1] + [last_line + 1 for last_line, _ in self._dialect.records(self._data)]

    @cached_property
    def _regular_records(self) -> list[int]:
        return [record for record in range(1, self._record_count + 1) if record not in self._ragged]

    def _parse(self) -> pa.Table:
        """Converting numbers while parsing is the fastest, so text is tried last."""
        values = self._layout.values
        numeric = {}
        if not values.is_boolean:
            numeric["value"] = pa.float64() if values.is_plain else pa.int64()
        if not self._layout.times.format:
            with suppress(pa.ArrowInvalid):
                return self._parse_as(numeric | {"time": pa.int64()})
        with suppress(pa.ArrowInvalid):
            return self._parse_as(numeric)
        try:
            return self._parse_as({})
        except pa.ArrowInvalid:
            raise Unreadable(f"a quoted field after here is longer than the limit of {text.MAX_LINE:,} bytes") from None

    def _parse_as(self, types: dict[str, pa.DataType]) -> pa.Table:
        width = self._layout.width
        roles = {position: role for role, position in self._layout.positions.items() if position < width}
        self._ragged.clear()
        return pa.csv.read_csv(
            pa.BufferReader(self._data or b"\n"),
            pa.csv.ReadOptions(
                column_names=[roles.get(position, f"_{position}") for position in range(width)],
                use_threads=False,
                block_size=text.MAX_LINE + 2,
            ),
            pa.csv.ParseOptions(
                delimiter=self._dialect.separator,
                quote_char='"' if self._has_quotes else False,
                newlines_in_values=self._has_quotes,
                ignore_empty_lines=False,  # Rows must be numbered as lines are.
                invalid_row_handler=self._set_aside,
            ),
            pa.csv.ConvertOptions(
                column_types={role: types.get(role, pa.string()) for role in roles.values()},
                include_columns=list(roles.values()),
                null_values=[""],
                check_utf8=False,
            ),
        )

    def _set_aside(self, row: Any) -> str:
        self._ragged[row.number] = row.text
        return "skip"
