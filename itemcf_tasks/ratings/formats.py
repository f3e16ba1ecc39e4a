"""Pieces of files, parsed into columns by role. What the cells mean is left to `cleaning`."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from itemcf_tasks.ratings import text
from itemcf_tasks.ratings.columns import value_key
from itemcf_tasks.ratings.dialect import Dialect, normalise, records
from itemcf_tasks.ratings.layout import JSON_LINES, PARQUET, Layout, is_damage
from itemcf_tasks.ratings.text import MAX_LINE, Unreadable
from itemcf_tasks.store import files

BYTES_A_ROW = 16


class Piece(NamedTuple):
    layout: Layout
    span: tuple[int, int] | None  # bytes of text or row groups of Parquet; None is the whole file
    cost: int  # about its size as text


class Fault(NamedTuple):
    line: int
    cause: str
    text: str


@dataclass
class Raw:
    """The rows of a chunk. Lines are counted from 1 at the chunk's start."""

    table: pa.Table
    lines: int
    locate: Callable[[int], tuple[int, str]]  # a row's line and text; slow, and only for faults
    faults: list[Fault] = field(default_factory=list)


class SplitInQuotes(Exception):
    """A byte range ends inside a quoted field, so the file must be read from its start."""


def pieces(layout: Layout, rows: int) -> list[Piece]:
    size, limit = layout.source.size, rows * BYTES_A_ROW
    if layout.format == PARQUET:
        with files.open_file(layout.path) as file:
            groups = pq.read_metadata(file)
        return [
            Piece(layout, (k, k + 1), groups.row_group(k).num_rows * BYTES_A_ROW) for k in range(groups.num_row_groups)
        ]
    if not text.is_splittable(layout.path, layout.encoding):
        return [Piece(layout, None, 4 * size)]
    # Two pieces at least from a few megabytes on, and the first always holds the whole header.
    count = max(-(-size // limit), 2 * (size > 1 << 22))
    step = max(-(-size // count), _header_bytes(layout) if count > 1 else 0)
    return [Piece(layout, (start, start + step), step) for start in range(0, size, step)]


def _header_bytes(layout: Layout) -> int:
    return 3 + _after_lines(text.sample(layout.path, layout.encoding), layout.dialect.skip if layout.dialect else 0)


def _after_lines(chunk: bytes, count: int) -> int:
    ends = text.LINE_END.finditer(chunk)
    return max((found.end() if (found := next(ends, None)) else len(chunk) for _ in range(count)), default=0)


def read(piece: Piece, rows: int) -> Iterator[Raw]:
    layout, span = piece.layout, piece.span
    if layout.format == PARQUET:
        yield from _parquet(layout, list(range(*span)) if span else None, rows)
        return
    dialect = layout.dialect
    if span:
        chunks = iter([text.range_chunk(layout.path, *span)])
    else:
        is_whole = partial(_ends_outside_quotes, dialect) if dialect else lambda chunk: True
        chunks = text.stream_chunks(layout.path, layout.encoding, max(rows * BYTES_A_ROW, 2 * text.SAMPLE), is_whole)
    skip = dialect.skip if dialect and not (span and span[0]) else 0
    for chunk in chunks:
        if layout.format == JSON_LINES or dialect is None:
            yield _json_lines(chunk, layout)
            continue
        yield from _delimited(normalise(chunk[_after_lines(chunk, skip) :], dialect.delimiter), skip, piece, dialect)
        skip = 0


def _parquet(layout: Layout, groups: list[int] | None, rows: int) -> Iterator[Raw]:
    names = [layout.name(role) for role in layout.positions]
    try:
        with files.open_file(layout.path) as file:
            reader = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
            # Spark's and Hive's old timestamps are instants, though Arrow gives them no zone.
            instants = {column.name for column in reader.schema if column.physical_type == "INT96"}
            for batch in reader.iter_batches(rows, groups, names, use_threads=False):
                arrays = [batch[n].cast(pa.timestamp("us", "UTC")) if n in instants else batch[n] for n in names]
                table = pa.table(arrays, list(layout.positions))
                yield Raw(table, len(table), partial(_parquet_row, table))
    except (pa.ArrowException, OSError) as error:
        if not is_damage(error):
            raise
        raise Unreadable(f"the Parquet file is damaged ({str(error).splitlines()[0]})") from None


def _parquet_row(table: pa.Table, row: int) -> tuple[int, str]:
    return row + 1, ", ".join(f"{role}={table[role][row].cast(pa.string())}" for role in table.column_names)


class _Constant(str):
    """NaN or Infinity, as Python writes a missing number into JSON."""


def _json_lines(chunk: bytes, layout: Layout) -> Raw:
    names = {role: layout.name(role) for role in layout.positions}
    lines = text.line_at(chunk, len(chunk)) - 1
    if layout.lacks_value_key and (key := value_key(chunk)):
        cause = f"is {key!r}, which the first lines lack, the value? Give --rating-column {key!r}, or none"
        raise Unreadable(cause, text.line_at(chunk, chunk.index(f'"{key}"'.encode())))
    numbered = cache(lambda: [(k, line.decode()) for k, line in enumerate(chunk.splitlines(), 1) if line.strip()])
    if all(layout.types.get(role) != pa.float64() for role in ("user", "item")):  # a float cannot hold a long id
        with suppress(pa.ArrowInvalid):
            schema = pa.schema({name: layout.types[role] for role, name in names.items()})
            table = pa.json.read_json(
                pa.BufferReader(chunk),
                pa.json.ReadOptions(use_threads=False, block_size=2 * MAX_LINE),
                pa.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            return Raw(table.rename_columns(list(names)), lines, lambda row: numbered()[min(row, len(numbered()) - 1)])
    # Types are mixed or a line is broken, which Arrow's reader cannot pass.
    good, rows, faults = [], [], []
    for number, line in numbered():
        try:
            found = json.loads(line, parse_int=str, parse_float=str, parse_constant=_Constant)
            cells = {role: found.get(name) for role, name in names.items()}
            cells |= {role: None for role in ("user", "item") if isinstance(cells.get(role), _Constant)}
            cells |= {"value": str(cells["value"])} if isinstance(cells.get("value"), bool) else {}
            rows.append({role: None if cell is None else cell.encode().decode() for role, cell in cells.items()})
            good.append((number, line))
        except (ValueError, AttributeError, RecursionError):
            faults.append(Fault(number, "the line is not a JSON object of plain numbers and text", line))
    return Raw(
        pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(names, pa.string()))), lines, good.__getitem__, faults
    )


def _record_pattern(separator: str) -> str:
    """A field is quoted, or has a stray quote on one line. Over several lines a stray quote would swallow rows."""
    mark = f"\\x{ord(separator):02x}"
    bare = f'(?:[^"{mark}\\r\\n][^{mark}\\r\\n]*)?'
    field = f'(?:"(?:[^"]|"")*"|(?:"(?:[^"\\r\\n]|"")*")?{bare})'
    return f"{field}(?:{mark}{field})*"


def _is_well_quoted(chunk: bytes, separator: str) -> bool:
    record = _record_pattern(separator)
    pattern = f"\\A(?:{record}[\\r\\n])*{record}\\z"
    return b'"' not in chunk or bool(pc.match_substring_regex(pa.scalar(chunk), pattern).as_py())


def _ends_outside_quotes(dialect: Dialect, chunk: bytes) -> bool:
    return b'"' not in chunk or _is_well_quoted(normalise(chunk, dialect.delimiter), dialect.separator)


def _without_open_quotes(chunk: bytes, separator: str, skip: int) -> tuple[bytes, list[Fault]]:
    """Empty each line whose quote never closes, as a fault."""
    record = re.compile(f"{_record_pattern(separator)}(?:\\r\\n|\\r|\\n|\\Z)".encode())
    kept, faults, at, line = [], [], 0, skip + 1
    while at < len(chunk):
        if not (found := record.match(chunk, at)):
            end = text.LINE_END.search(chunk, at)
            stop = end.end() if end else len(chunk)
            faults.append(Fault(line, "a quote is never closed", chunk[at:stop].decode().rstrip()))
        kept.append(found[0] if found else b"\r\n")
        at, line = found.end() if found else stop, line + text.line_at(kept[-1], len(kept[-1])) - 1
    return b"".join(kept), faults


def _delimited(chunk: bytes, skip: int, piece: Piece, dialect: Dialect) -> Iterator[Raw]:
    layout, faults = piece.layout, list[Fault]()
    if not _is_well_quoted(chunk, dialect.separator):
        if piece.span:
            raise SplitInQuotes
        chunk, faults = _without_open_quotes(chunk, dialect.separator, skip)
    is_quoted = b'"' in chunk
    table, ragged = _parse_csv(chunk or b"\n", layout, dialect, is_quoted)
    count = len(table) + len(ragged) if chunk else 0
    lines, ends = cache(chunk.splitlines), cache(lambda: [0] + [end for end, _ in records(chunk, dialect.separator)])
    regular = cache(lambda: [k for k in range(1, count + 1) if k not in ragged])

    def locate(record: int) -> tuple[int, str]:
        line = ends()[record - 1] + 1 if is_quoted else record
        return skip + line, lines()[line - 1].decode().replace("\x1f", "::")

    usable: dict[int, dict[str, str]] = {}
    for (record, _), (_, cells) in zip(
        ragged.items(), records("\n".join(ragged.values()).encode(), dialect.separator), strict=False
    ):
        is_padded = len(cells) > dialect.width and not any(cells[dialect.width :])
        is_padded |= len(cells) < dialect.width and bool(layout.names) and not any((layout.names or [])[len(cells) :])
        if is_padded or (layout.is_lenient and len(cells) >= 2) or not any(cells):
            usable[record] = {role: cells[k] if k < len(cells) else "" for role, k in layout.positions.items()}
        else:
            amount = "few" if len(cells) < dialect.width else "many"
            line, content = locate(record)
            faults.append(Fault(line, f"too {amount} fields ({len(cells)}, not {dialect.width})", content))
    if usable:
        numbers = list(usable)
        yield Raw(pa.Table.from_pylist(list(usable.values())), 0, lambda row: locate(numbers[row]))
    length = text.line_at(chunk, len(chunk)) - 1 if is_quoted else count
    yield Raw(table, skip + length, lambda row: locate(regular()[row] if ragged else row + 1), faults)


def _parse_csv(chunk: bytes, layout: Layout, dialect: Dialect, is_quoted: bool) -> tuple[pa.Table, dict[int, str]]:
    """The rows that have the right number of fields, and the others' text by their number."""
    roles = {k: role for role, k in layout.positions.items() if k < dialect.width}
    texts = dict.fromkeys(roles.values(), pa.string())
    typed = texts | (
        {} if layout.values.is_boolean else {"value": pa.float64() if layout.values.is_plain else pa.int64()}
    )
    typed |= {} if layout.times.format else {"time": pa.int64()}

    def parse(types: dict[str, Any]) -> tuple[pa.Table, dict[int, str]]:
        ragged: dict[int, str] = {}

        def set_aside(row: Any) -> str:
            ragged[row.number] = row.text
            return "skip"

        names = [roles.get(k, f"_{k}") for k in range(dialect.width)]
        return pa.csv.read_csv(
            pa.BufferReader(chunk),
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE + 2),
            pa.csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char='"' if is_quoted else False,
                newlines_in_values=is_quoted,
                ignore_empty_lines=False,  # so that rows are numbered as lines are
                invalid_row_handler=set_aside,
            ),
            pa.csv.ConvertOptions(column_types=types, include_columns=list(texts), null_values=[""], check_utf8=False),
        ), ragged

    for types in (typed, typed | {"time": pa.string()}):  # converting while parsing is the fastest
        with suppress(pa.ArrowInvalid):
            return parse(types)
    try:
        return parse(texts)
    except pa.ArrowInvalid:
        raise Unreadable(f"a quoted field after here is longer than the limit of {MAX_LINE:,} bytes") from None
