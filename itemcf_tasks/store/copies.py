"""A run's copy of a table that is its input."""

import secrets
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_tasks.store import files


def write_copy(batches: Iterable[pa.RecordBatch], prefix: str) -> list[str]:
    """Returns the file's path, or nothing if there are no rows. The name is random, as a task may run twice."""
    filled = (batch for batch in batches if len(batch))
    first = next(filled, None)
    if first is None:
        return []
    path = f"{prefix}-{secrets.token_hex(8)}.parquet"
    # The file is read once and then removed, so it is written the fastest way.
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with files.create(path) as sink, pq.ParquetWriter(sink, first.schema, **options) as writer:
        writer.write_batch(first)
        for batch in filled:
            writer.write_batch(batch)
    return [path]
