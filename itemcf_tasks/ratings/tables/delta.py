"""Delta tables, through the deltalake library."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ratings.tables.base import Table, import_extra
from itemcf_tasks.store.copies import write_copy


def current_version(folder: str) -> str:
    """With the table's id, because a table that is made anew counts its versions from 0 again."""
    with _opened(folder) as table:
        return f"{table.metadata().id}@{table.version()}"


@dataclass(frozen=True)
class DeltaTable(Table):
    kind = "Delta table"

    folder: str
    version: str  # as `current_version` gave it when the run started

    def sample(self, rows: int) -> pa.Table:
        with self._scan() as batches:
            sample = batches.schema.empty_table()
            for batch in batches:
                sample = pa.concat_tables([sample, pa.table(batch)])
                if len(sample) >= rows:
                    break
            return sample.slice(0, rows)

    def copy(self, columns: list[str], condition: str | None, prefix: str) -> list[str]:
        with self._scan(columns, condition) as batches:
            return write_copy(batches, prefix)

    @contextmanager
    def _scan(self, columns: list[str] | None = None, condition: str | None = None) -> Iterator[pa.RecordBatchReader]:
        with _opened(self.folder, int(self.version.rpartition("@")[2])) as table:
            yield pa.RecordBatchReader.from_stream(table.scan(columns=columns, predicate=condition))


@contextmanager
def _opened(folder: str, version: int | None = None) -> Iterator[Any]:
    deltalake = import_extra("deltalake", extra="delta", what=f"the Delta table {folder}")
    try:
        yield deltalake.DeltaTable(folder, version=version)
    except (deltalake.exceptions.DeltaError, pa.ArrowInvalid) as error:
        raise ItemcfError(f"the Delta table {folder} cannot be read: {str(error).splitlines()[0]}") from None
