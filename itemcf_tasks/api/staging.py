"""Gives the jobs what a program holds in memory. A data frame becomes a Parquet file, and a Spark frame a view."""

import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from itemcf_tasks.api.options import Options
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.settings import SIDE_FILES
from itemcf_tasks.settings.inputs import normalise
from itemcf_tasks.store import files, layout

_VIEW_PREFIX = "itemcf_frame_"

Data = Any
"""A data frame or the name of an input, a list of them, or a dictionary of either by event type."""


class Stage:
    def __init__(self, options: Options, scratch: str, cleanup: ExitStack) -> None:
        self.scratch = scratch
        self._cleanup = cleanup
        self._numbers = count()
        frames = {name: value for name, value in options.given.items() if name in SIDE_FILES and _is_frame(value)}
        paths = {name: self._write(frame) for name, frame in frames.items()}
        self.options = replace(options, given={**options.given, **paths})

    def inputs(self, data: Data | None) -> list[str]:
        """The names under which the jobs find the data. Without any, they are the configuration's."""
        names = self.options.deployment.input if data is None else self._names(data)
        if not names:
            raise ItemcfError("name the ratings: a file, a folder, a glob or a table")
        return names

    def is_lasting(self, name: str) -> bool:
        """Whether the name will still mean something once the stage is gone."""
        return self.scratch not in name and _VIEW_PREFIX not in name

    def _names(self, data: Data) -> list[str]:
        if isinstance(data, str | os.PathLike):
            return [normalise(os.fspath(data))]
        if isinstance(data, Mapping):
            return [f"{event_type}={name}" for event_type, part in data.items() for name in self._names(part)]
        if isinstance(data, list | tuple):
            return [name for part in data for name in self._names(part)]
        if _library_of(data) == "pyspark":
            return [self._register(data)]
        return [self._write(data)]

    def _register(self, frame: Any) -> str:
        """The executors read the view. It is a global one, because the frame's session need not be the active one."""
        if self.options.engine not in (None, "spark"):
            raise ItemcfError("a Spark frame is read by the Spark engine: leave out `engine`")
        self.options = replace(self.options, engine="spark")
        view = f"{_VIEW_PREFIX}{secrets.token_hex(8)}"
        frame.createGlobalTempView(view)
        self._cleanup.callback(frame.sparkSession.catalog.dropGlobalTempView, view)
        return f"spark:global_temp.{view}"

    def _write(self, frame: Any) -> str:
        table = _as_table(frame)
        path = f"{self.scratch}/frame-{next(self._numbers)}.parquet"
        with files.create(path) as sink:
            # Without Arrow's own schema, categories are read back as plain text.
            pq.write_table(table, sink, compression="none", store_schema=False)
        return path


@contextmanager
def staged(keywords: Mapping[str, Any]) -> Iterator[Stage]:
    """A stage with a private scratch folder. All that is put there is removed afterwards."""
    options = Options.of(keywords)
    temp_dir = options.given.get("temp_dir") or options.deployment.settings.get("temp_dir") or tempfile.gettempdir()
    scratch = f"{temp_dir}/itemcf-{secrets.token_hex(8)}"
    layout.check_place(scratch)
    with ExitStack() as cleanup:
        if files.is_local(scratch):
            Path(scratch).mkdir(mode=0o700, parents=True)
        cleanup.callback(files.remove_scratch, scratch)
        yield Stage(options, scratch, cleanup)


def _library_of(frame: Any) -> str:
    """This imports none of the libraries, which need not be installed."""
    return type(frame).__module__.partition(".")[0]


def _is_frame(value: Any) -> bool:
    return _library_of(value) in ("pandas", "polars", "pyspark") or hasattr(value, "__arrow_c_stream__")


def _as_table(frame: Any) -> pa.Table:
    if not _is_frame(frame):
        raise ItemcfError(
            f"cannot read a {type(frame).__name__}: give a path, or a pandas, Polars, Arrow or Spark frame"
        )
    if _library_of(frame) == "pyspark":
        raise ItemcfError("only the ratings can be a Spark frame: write the others to files, or use toArrow()")
    try:
        if _library_of(frame) == "pandas" and hasattr(frame, "columns"):
            # An index with a name is data, such as the user. One without only numbers the rows.
            return pa.Table.from_pandas(frame, preserve_index=all(frame.index.names))
        if _library_of(frame) == "polars" and hasattr(frame, "lazy"):
            return frame.lazy().collect().to_arrow()
        return pa.table(frame)
    except (pa.ArrowException, ValueError) as error:
        raise ItemcfError(f"cannot read the data frame: {'; '.join(map(str, error.args))}") from None
