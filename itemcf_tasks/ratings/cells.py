"""Typed cells as text."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

SEVERAL_VALUES = "|"  # joins the values of a list, as in Comedy|Romance


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Raises an ArrowException for a type that has no plain text, such as a struct."""
    if column.type == pa.uuid():
        return pa.chunked_array([[cell and str(cell) for cell in column.to_pylist()]], pa.string())
    if pa.types.is_decimal(column.type):
        # A whole number loses its decimals. Arrow writes a zero with ten of them as 0E-10.
        return pc.replace_substring_regex(column.cast(pa.string()), r"^(0)E[-+]\d+$|\.0+$", r"\1")
    return column.cast(pa.string())


def as_any_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Lists are joined. A cell that is null, or has no plain text, is empty."""
    try:
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            return pc.binary_join(column.cast(pa.list_(pa.string())), SEVERAL_VALUES).fill_null("")
        return as_text(column).fill_null("")
    except pa.ArrowException:
        return pa.repeat("", len(column))


def as_rows(columns: Sequence[pa.Array | pa.ChunkedArray]) -> list[list[str]]:
    texts = [as_any_text(column).to_pylist() for column in columns]
    return [list(row) for row in zip(*texts, strict=True)]
