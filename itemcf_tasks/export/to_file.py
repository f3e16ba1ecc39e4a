"""Rows into one file, or onto standard output."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.export.mahout import list_lines
from itemcf_tasks.export.text import csv_lines, json_lines
from itemcf_tasks.store import files

_ENDINGS = {"csv": "csv", "parquet": "parquet", "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl", "txt": "mahout"}


def format_of(target: str) -> str:
    ending = "csv" if target == "-" else target.lower().removesuffix(".gz").rpartition(".")[2]
    if ending not in _ENDINGS:
        raise ItemcfError(
            f"the name {target} gives no format: end it in .csv, .parquet, .jsonl or .txt, or give --format"
        )
    return _ENDINGS[ending]


@contextmanager
def opened(target: str) -> Iterator[Any]:
    with ExitStack() as stack:
        sink = sys.stdout.buffer if target == "-" else stack.enter_context(files.create(target))
        yield stack.enter_context(pa.CompressedOutputStream(sink, "gzip")) if target.endswith(".gz") else sink


def write(rows: Iterable[pa.Table], target: str, format: str) -> int:
    if format == "parquet" and target.endswith(".gz"):
        raise ItemcfError("Parquet is compressed inside, and readers cannot open it gzipped: drop the .gz")
    count, writer = 0, None
    with opened(target) as sink, ExitStack() as stack:
        for number, table in enumerate(rows):
            if format == "parquet":
                writer = writer or stack.enter_context(pq.ParquetWriter(sink, table.schema))
                writer.write_table(table)
            else:
                if format == "csv" and number == 0:
                    sink.write(f"{','.join(table.column_names)}\n".encode())
                sink.write({"csv": csv_lines, "jsonl": json_lines, "mahout": list_lines}[format](table))
            count += len(table)
    return count
