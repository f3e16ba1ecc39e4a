"""Parquet, which is split by row group."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_tasks.ratings import cells
from itemcf_tasks.ratings.columns.wanted import Wanted
from itemcf_tasks.ratings.formats.base import (
    BYTES_A_ROW,
    SAMPLE_ROWS,
    SMALL_FILE,
    Format,
    Piece,
    Raw,
    Sample,
    Unreadable,
)
from itemcf_tasks.ratings.layout import InputFile, Layout
from itemcf_tasks.store import files

_UNSPLIT_BYTES = SMALL_FILE // BYTES_A_ROW


@dataclass(frozen=True)
class Parquet(Format):
    name = "Parquet"
    row_word = "row"

    origin: str | None = None  # the kind of table, where the file is the run's copy of one
    schema: pa.Schema | None = None
    # Spark's and Hive's INT96 timestamps are instants, though Arrow gives them no zone.
    int96_columns: frozenset[str] = frozenset()

    @classmethod
    def recognises(cls, file: InputFile) -> bool:
        with files.open_file(file.path) as opened:
            return bool(opened.read(4) == b"PAR1")

    @classmethod
    def sample(cls, file: InputFile, wanted: Wanted, like: Format | None) -> Sample:
        with _opened(file) as reader:
            schema = reader.schema_arrow
            head = next(reader.iter_batches(SAMPLE_ROWS, range(reader.num_row_groups), use_threads=False), None)
            format = cls(schema=schema, int96_columns=_int96_columns(reader))
        rows = cells.as_rows(head.columns) if head else []
        return Sample(format, schema.names, len(schema), rows, schema.types)

    def describe(self) -> str:
        return self.origin or self.name

    def also_fits(self, file: InputFile, layout: Layout) -> bool:
        with _opened(file) as reader:
            return self._fits(reader)

    def probably_fits(self, file: InputFile) -> bool:
        return file.source.uri.endswith(".parquet") and file.size <= _UNSPLIT_BYTES

    def _fits(self, reader: pq.ParquetReader) -> bool:
        if reader.schema_arrow != self.schema or not reader.metadata.num_rows:
            return False
        return not self._has_timestamps or _int96_columns(reader) == self.int96_columns

    def _check_fit(self, reader: pq.ParquetReader) -> None:
        if self.schema is not None and not self._fits(reader):
            raise Unreadable("the file's columns are not those that were sampled")

    @cached_property
    def _has_timestamps(self) -> bool:
        return any(pa.types.is_timestamp(field.type) for field in self.schema or [])

    def split(self, layout: Layout, rows: int) -> list[Piece]:
        if layout.file.size <= _UNSPLIT_BYTES:
            return [Piece(layout, None, layout.file.size)]
        with _opened(layout.file) as reader:
            sizes = [reader.metadata.row_group(group).num_rows for group in range(reader.num_row_groups)]
        return [Piece(layout, (group, group + 1), size * BYTES_A_ROW) for group, size in enumerate(sizes)]

    def read(self, piece: Piece, rows: int) -> Iterator[Raw]:
        with _opened(piece.layout.file) as reader:
            self._check_fit(reader)
            groups = range(*piece.span) if piece.span else range(reader.num_row_groups)
            for batch in reader.iter_batches(rows, groups, _leaves(reader, piece.layout), use_threads=False):
                yield self._by_role(batch, piece.layout)

    def read_together(self, pieces: Sequence[Piece], rows: int) -> Iterator[Raw]:
        layout = pieces[0].layout
        with _opened(layout.file) as reader:
            leaves = _leaves(reader, layout)
        tables = []
        for piece in pieces:
            with _opened(piece.layout.file) as reader:
                self._check_fit(reader)
                tables.append(reader.read_all(leaves, use_threads=False))
        yield self._by_role(pa.concat_tables(tables).combine_chunks(), layout)

    def _by_role(self, rows: pa.Table | pa.RecordBatch, layout: Layout) -> Raw:
        columns = {}
        for role in layout.positions:
            columns[role] = rows[layout.name(role)]
            if layout.name(role) in self.int96_columns:
                columns[role] = columns[role].cast(pa.timestamp("us", "UTC"))
        table = pa.table(columns)
        return Raw(table, len(table), partial(_locate, table))


def _leaves(reader: pq.ParquetReader, layout: Layout) -> list[int]:
    """Parquet numbers the innermost columns, of which a nested column may have several."""
    names = {layout.name(role) for role in layout.positions}
    return [leaf for leaf, path in enumerate(reader.column_paths) if path[0] in names]


def _int96_columns(reader: pq.ParquetReader) -> frozenset[str]:
    return frozenset(column.name for column in reader.metadata.schema if column.physical_type == "INT96")


def _locate(table: pa.Table, row: int) -> tuple[int, str]:
    (values,) = cells.as_rows(table.slice(row, 1).columns)
    return row + 1, ", ".join(f"{role}={value}" for role, value in zip(table.column_names, values, strict=True))


@contextmanager
def _opened(file: InputFile) -> Iterator[pq.ParquetReader]:
    """The reader that is inside a ParquetFile. For a small file, that wrapper takes a fifth of the time."""
    try:
        with files.open_file(file.path) as opened:
            # Fetching ahead hides the delay of an object store. On a local disk its threads only cost time.
            is_remote = not files.is_local(file.path)
            reader = pq.ParquetReader()
            reader.open(opened, coerce_int96_timestamp_unit="us", pre_buffer=is_remote, arrow_extensions_enabled=True)
            yield reader
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if _is_passing(error):
            raise
        raise Unreadable(f"the Parquet file is damaged or cut short ({str(error).splitlines()[0]})") from None


def _is_passing(error: Exception) -> bool:
    """Arrow reports a corrupt file as an OSError too, but only a fault of the disk or the network deserves a retry."""
    return isinstance(error, OSError) and bool(error.errno or re.search("AWS|google|Azure|HDFS", str(error)))
