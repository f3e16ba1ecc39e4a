"""Writes rows into one file, or onto standard output."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_tasks.artifacts.matrices import ItemItemMatrix
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.export.mahout import list_lines, pair_lines, pair_ranges
from itemcf_tasks.export.target import STANDARD_OUTPUT, opened
from itemcf_tasks.export.text import Reader, csv_header, csv_lines, json_lines

_FORMAT_OF_ENDING = {
    "csv": "csv",
    "parquet": "parquet",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "txt": "mahout",
}


def format_of(target: str) -> str:
    if target == STANDARD_OUTPUT:
        return "csv"
    ending = target.lower().removesuffix(".gz").rpartition(".")[2]
    if ending not in _FORMAT_OF_ENDING:
        raise ItemcfError(
            f"cannot tell the format from the name {target}: end it in .csv, .parquet, .jsonl or .txt, or give --format"
        )
    return _FORMAT_OF_ENDING[ending]


def write(tables: Iterable[pa.Table], target: str, format: str, reader: Reader | None = None) -> int:
    """Write the tables one after the other, and return the number of rows.

    `reader` says what will open a CSV file. Without it, text that looks like a formula stops the export.
    """
    if format == "parquet" and target.endswith(".gz"):
        raise ItemcfError("Parquet has its own compression, and readers cannot open it gzipped: drop the .gz")
    with opened(target, may_stop=format == "csv" and reader is None) as sink:
        if format == "parquet":
            return _write_parquet(tables, sink)
        if format == "csv":
            return _write_csv(tables, sink, reader)
        lines_of = json_lines if format == "jsonl" else list_lines
        count = 0
        for table in tables:
            sink.write(lines_of(table))
            count += len(table)
        return count


def write_mahout_pairs(similarities: ItemItemMatrix, target: str) -> None:
    with opened(target) as sink:
        for places in pair_ranges(similarities):
            for lines in pair_lines(similarities, places):
                sink.write(lines)


def _write_parquet(tables: Iterable[pa.Table], sink: Any) -> int:
    count = 0
    with ExitStack() as stack:
        for number, table in enumerate(tables):
            if number == 0:
                writer = stack.enter_context(pq.ParquetWriter(sink, table.schema))
            writer.write_table(table)
            count += len(table)
    return count


def _write_csv(tables: Iterable[pa.Table], sink: Any, reader: Reader | None) -> int:
    count = 0
    for number, table in enumerate(tables):
        if number == 0:
            sink.write(csv_header(table.column_names, reader))
        sink.write(csv_lines(table, reader))
        count += len(table)
    return count
