"""How a delimited file separates and quotes its fields."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks.ratings.formats import text
from itemcf_tasks.ratings.formats.base import Fault
from itemcf_tasks.settings.reading import DELIMITERS

MAHOUT = "comma or tab"
STAND_IN = "\x1f"  # for a delimiter of several bytes, which no CSV reader takes

# What a database shell prints around a result.
SHELL_RULE = re.compile(r"[-+]*-\+-[-+]*")
SHELL_FOOTER = re.compile(r"\(\d+ rows?( affected)?\)")


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # a name from DELIMITERS, or the characters themselves

    @property
    def mark(self) -> str:
        """The delimiter as the file has it."""
        return "," if self.delimiter == MAHOUT else DELIMITERS.get(self.delimiter, self.delimiter)

    @property
    def separator(self) -> str:
        """The one byte that separates the fields after `normalise`."""
        return self.mark if len(self.mark.encode()) == 1 else STAND_IN

    def normalise(self, chunk: bytes) -> bytes:
        """The same lines, as a CSV reader takes them."""
        if self.separator != self.mark:
            return chunk.replace(self.mark.encode(), STAND_IN.encode())
        if self.delimiter == MAHOUT:
            return chunk.replace(b"\t", b",")
        if self.delimiter == "spaces":
            return _single_spaced(chunk)
        if self._has_spaces_before_quotes(chunk):
            return re.sub(rb'([,;|]) +(?=")', rb"\1", chunk)
        return chunk

    def _has_spaces_before_quotes(self, chunk: bytes) -> bool:
        """As in `1, "a"`. Inside a quoted field, that quote would be doubled."""
        if b'"' not in chunk:
            return False
        mark = re.escape(self.mark).encode()
        return bool(re.search(mark + rb' +"[^"\r\n' + mark + rb'][^"\r\n]*" *(' + mark + rb"|\r|\n)", chunk))

    def records(self, chunk: bytes, limit: int | None = None) -> list[tuple[int, list[str]]]:
        """Of a normalised chunk: each record's last line, counted from 1, and its fields."""
        csv.field_size_limit(max(csv.field_size_limit(), 64 * text.MAX_LINE))
        reader = csv.reader(io.StringIO(chunk.decode(), newline=""), delimiter=self.separator)
        return [(reader.line_num, [field.strip() for field in row]) for row in islice(reader, limit)]

    @property
    def _record_pattern(self) -> str:
        """A field is quoted, or has a stray quote on one line. Over several lines a stray quote would swallow rows."""
        separator = f"\\x{ord(self.separator):02x}"
        bare = f'(?:[^"{separator}\\r\\n][^{separator}\\r\\n]*)?'
        field = f'(?:"(?:[^"]|"")*"|(?:"(?:[^"\\r\\n]|"")*")?{bare})'
        return f"{field}(?:{separator}{field})*"

    def is_well_quoted(self, chunk: bytes) -> bool:
        """Whether every quote that opens in a normalised chunk also closes in it."""
        if b'"' not in chunk:
            return True
        pattern = f"\\A(?:{self._record_pattern}[\\r\\n])*{self._record_pattern}\\z"
        return bool(pc.match_substring_regex(pa.scalar(chunk), pattern).as_py())

    def without_open_quotes(self, chunk: bytes, first_line: int) -> tuple[bytes, list[Fault]]:
        """Empty each line whose quote never closes, and report it as a fault."""
        record_pattern = re.compile(f"{self._record_pattern}(?:\\r\\n|\\r|\\n|\\Z)".encode())
        kept = []
        faults = []
        offset = 0
        line = first_line
        while offset < len(chunk):
            record = record_pattern.match(chunk, offset)
            if record:
                kept.append(record[0])
                offset = record.end()
            else:
                line_end = text.LINE_END.search(chunk, offset)
                stop = line_end.end() if line_end else len(chunk)
                faults.append(Fault(line, "a quote is never closed", chunk[offset:stop].decode().rstrip()))
                kept.append(b"\r\n")
                offset = stop
            line += text.count_line_ends(kept[-1])
        return b"".join(kept), faults


def _single_spaced(chunk: bytes) -> bytes:
    """One space between fields, and none at either end of a line."""
    if b'"' in chunk:
        chunk = re.sub(rb'("[^"\r\n]*")|[ \t]+', lambda found: found[1] or b" ", chunk)
    else:
        chunk = chunk.replace(b"\t", b" ")
        while b"  " in chunk:
            chunk = chunk.replace(b"  ", b" ")
    for padded in (b" \r", b"\r ", b" \n", b"\n "):
        chunk = chunk.replace(padded, padded.strip(b" "))
    return chunk.strip(b" ")
