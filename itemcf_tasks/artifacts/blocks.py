"""Named arrays in an uncompressed Arrow IPC file. A file has parts, so that a reducer can read its own alone."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from itemcf_tasks.kernels.sparse import Csr
from itemcf_tasks.store import files

Block = dict[str, Any]  # NumPy arrays, except for ids and titles, which stay Arrow arrays


def write(uri: str, block: Mapping[str, Any], durable: bool = False) -> str:
    return write_parts(uri, [block], durable)


def write_parts(uri: str, parts: Iterable[Mapping[str, Any]], durable: bool = False) -> str:
    batches = (pa.record_batch([_one_row(array) for array in part.values()], list(part)) for part in parts)
    first = next(batches)
    with files.create(uri, durable) as sink, pa.ipc.new_file(sink, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
    return uri


def read(uri: str, part: int | None = None) -> Block:
    """Read-only arrays. A whole local file is mapped, so only the pages that are used are read.

    A part is copied, as mapping every file that a reducer reads from would take address space for all the data.
    """
    with pa.memory_map(uri) if files.is_local(uri) and part is None else files.open_file(uri) as source:
        batch = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(part or 0)
    arrays = {name: batch[name].values for name in batch.schema.names}
    return {name: array if name.endswith(("ids", "titles")) else array.to_numpy() for name, array in arrays.items()}


def _one_row(array: Any) -> pa.Array:
    return pa.LargeListArray.from_arrays(pa.array(np.array([0, len(array)])), pa.array(array))


def join(arrays: list[Any]) -> Any:
    """Concatenate, without a copy where there is nothing to join."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def read_matrix(uri: str) -> Csr:
    block = read(uri)
    return Csr(block["indptr"], block["columns"], block["values"])


def write_matrix(uri: str, matrix: Csr) -> str:
    return write(uri, matrix._asdict())
