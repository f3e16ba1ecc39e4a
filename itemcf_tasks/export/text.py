"""Rows as lines of CSV and of JSON, built by Arrow a column at a time."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from itemcf_tasks.store.spreadsheet import column_as_text


def joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "", null_handling="replace")


def as_bytes(lines: pa.Array) -> pa.Buffer:
    """The texts, one after the other."""
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")
    return whole[0].as_buffer()


def _columns(table: pa.Table) -> list[pa.Array]:
    return [column.combine_chunks() for column in table.columns]


def csv_lines(table: pa.Table, for_spreadsheets: bool = True) -> pa.Buffer:
    """Quoted only where needed; Arrow's own writer quotes all text."""

    def cells(column: pa.Array) -> pa.Array:
        if column.type != pa.string():
            return column.cast(pa.string())
        column = column_as_text(column) if for_spreadsheets else column
        needs_quotes = pc.match_substring_regex(column, r'[",;\t\r\n]|^ | $')
        if not pc.any(needs_quotes).as_py():
            return column
        return pc.if_else(needs_quotes, joined('"', pc.replace_substring(column, '"', '""'), '"'), column)

    return as_bytes(joined(*[part for column in _columns(table) for part in (cells(column), ",")][:-1], "\n"))


def json_lines(table: pa.Table) -> pa.Buffer:
    def values(column: pa.Array) -> pa.Array:
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return column.cast(pa.string()).fill_null("null")
        encoded = column.cast(pa.string()).dictionary_encode()
        known = pa.array([json.dumps(text, ensure_ascii=False) for text in encoded.dictionary.to_pylist()], pa.string())
        return known.take(encoded.indices).fill_null("null")

    keys = [f"{',' if k else '{'}{json.dumps(name)}:" for k, name in enumerate(table.column_names)]
    return as_bytes(
        joined(*[p for key, column in zip(keys, _columns(table), strict=True) for p in (key, values(column))], "}\n")
    )
