"""Rows as lines of CSV or of JSON, built by Arrow a column at a time."""

import json
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import spreadsheet

Reader = Literal["spreadsheet", "program"]
"""What will open a CSV file."""

_NEEDS_QUOTES = r'[",;\t\r\n]|^ | $|^\\\.$'  # On a line of its own, \. ends the input of PostgreSQL's COPY.


def joined(*parts: pa.Array | str) -> pa.Array:
    """For each row, the parts one after the other. A missing value counts as empty text."""
    return pc.binary_join_element_wise(*parts, "", null_handling="replace")


def as_bytes(lines: pa.Array) -> pa.Buffer:
    """All the lines in one buffer."""
    one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(one_list, "")[0].as_buffer()


def csv_header(names: list[str], reader: Reader | None) -> pa.Buffer:
    return csv_lines(pa.table({name: [name] for name in names}), reader)


def csv_lines(table: pa.Table, reader: Reader | None) -> pa.Buffer:
    """A line for each row. Text is quoted only where it needs to be, whereas Arrow's own writer quotes all of it."""
    parts: list[pa.Array | str] = []
    for column in table.columns:
        parts += [_csv_cells(column.combine_chunks(), reader), ","]
    parts[-1] = "\n"
    return as_bytes(joined(*parts))


def _csv_cells(column: pa.Array, reader: Reader | None) -> pa.Array:
    if pa.types.is_nested(column.type):
        column = json_texts(column)
    if _is_number(column):
        return column.cast(pa.string())
    cells = column.cast(pa.string())
    if reader == "spreadsheet":
        cells = spreadsheet.column_as_text(cells)
    elif reader is None:
        _refuse_formulas(cells)
    needs_quotes = pc.match_substring_regex(cells, _NEEDS_QUOTES)
    if not pc.any(needs_quotes).as_py():
        return cells
    quoted = joined('"', pc.replace_substring(cells, '"', '""'), '"')
    return pc.if_else(needs_quotes, quoted, cells)


def _refuse_formulas(cells: pa.Array) -> None:
    """An apostrophe would make an id another id, and without one a spreadsheet runs it. Only the user can choose."""
    formulas = cells.filter(spreadsheet.formulas(cells))
    if len(formulas):
        raise ItemcfError(
            f"a spreadsheet would run {formulas[0].as_py()!r} as a formula. What will read this CSV? Give "
            "`--for program` to write such text unchanged, or `--for spreadsheet` to put a ' in front of it"
        )


def json_lines(table: pa.Table) -> pa.Buffer:
    """A JSON object on a line for each row."""
    parts: list[pa.Array | str] = []
    separator = "{"
    for name, column in zip(table.column_names, table.columns, strict=True):
        parts += [f"{separator}{json.dumps(name)}:", _json_values(column.combine_chunks()).fill_null("null")]
        separator = ","
    return as_bytes(joined(*parts, "}\n"))


def _json_values(column: pa.Array) -> pa.Array:
    if _is_number(column) or pa.types.is_boolean(column.type):
        return column.cast(pa.string())
    if pa.types.is_nested(column.type):
        return json_texts(column)
    # Python's encoder is slow, so each distinct text goes through it only once.
    encoded = column.cast(pa.string()).dictionary_encode()
    return json_texts(encoded.dictionary).take(encoded.indices)


def json_texts(column: pa.Array) -> pa.Array:
    """Each value as JSON, which is also how a list is written where a format has no lists."""
    texts = [None if value is None else json.dumps(value, ensure_ascii=False) for value in column.to_pylist()]
    return pa.array(texts, pa.string())


def _is_number(column: pa.Array) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))
