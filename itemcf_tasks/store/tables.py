"""The published Parquet tables."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_tasks.store import files

GROUP_ROWS = 1 << 16  # a look-up reads one row group


def part(folder: str, number: int, run_id: str) -> str:
    """Named after the run, so that a reader who lists one run's files cannot then open another's."""
    return f"{folder}/part-{number:05}-{run_id}.parquet"


def write(uri: str, tables: Iterable[pa.Table], durable: bool = False) -> None:
    """One row group for each table, of which there must be one at least."""
    rest = iter(tables)
    first = next(rest)
    is_text = [field.name for field in first.schema if field.type == pa.string()]
    # Runs and counts pack to a few bits each. A dictionary of numbers, or compression, costs more than it saves.
    deltas = [field.name for field in first.schema if pa.types.is_integer(field.type)]
    options = {
        "use_dictionary": [name for name in is_text if name in (first.column_names[0], "source")],
        "column_encoding": dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
        "compression": "none",
        "write_statistics": first.column_names[:1],
        "write_batch_size": GROUP_ROWS,
    }
    with files.create(uri, durable) as sink, pq.ParquetWriter(sink, first.schema, **options) as writer:
        for table in chain([first], rest):
            writer.write_table(table, row_group_size=max(len(table), 1))


def read(uris: Iterable[str], columns: list[str] | None = None) -> Iterator[pa.Table]:
    for uri in uris:
        with files.open_file(uri) as file:
            reader = pq.ParquetFile(file)
            for group in range(reader.num_row_groups):
                yield reader.read_row_group(group, columns, use_threads=False)
