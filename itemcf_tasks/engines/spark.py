"""What the two Spark engines share. One drives a JVM of its own, and the other is a client of Spark Connect."""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from itemcf_tasks.engines import Engine, R, T
from itemcf_tasks.engines.shipping import pack
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files


class SparkEngine(Engine):
    """Spark is started by the first task, so a job whose output already exists costs no JVM."""

    def __init__(self, conf: Mapping[str, Any], packages: Sequence[str]) -> None:
        self._conf = dict(conf)
        self._packages = packages
        self._tag = f"itemcf-{uuid.uuid4()}"  # Tells this engine's Spark jobs from any others.
        self._scratch = tempfile.mkdtemp(prefix="itemcf-")

    @property
    def session(self) -> Any:
        """The SparkSession."""
        raise NotImplementedError

    def _run_numbered(self, run_task: Callable[[int], Any], count: int) -> list[Any]:
        """Call `run_task` on each number below `count`, each in a Spark task, and return the results in order."""
        raise NotImplementedError

    @cached_property
    def _package_zip(self) -> str:
        return pack(self._packages, self._scratch)

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
        tasks = list(tasks)
        if not tasks:
            return []
        results = self._run_numbered(partial(_run_task, function, tasks), len(tasks))
        for result in results:
            if isinstance(result, ItemcfError):
                raise result
        return results

    def list_files(self, pattern: str) -> list[tuple[str, int, str]]:
        from pyspark.errors import AnalysisException

        try:
            found = self._binary_files([pattern]).selectExpr("path", "length", "unix_millis(modificationTime)")
            return [(path, size, str(version)) for path, size, version in found.collect()]
        except AnalysisException:  # Nothing matches the pattern.
            return []

    def fetch(self, targets: Mapping[str, str]) -> None:
        contents = self._binary_files(list(targets)).select("path", "content")
        contents.mapInArrow(partial(_write_files, dict(targets)), "path string").collect()

    def _binary_files(self, paths: list[str]) -> Any:
        return self.session.read.format("binaryFile").option("recursiveFileLookup", True).load(paths)

    def close(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)


def _run_task(function: Callable[[T], R], tasks: list[T], number: int) -> R | ItemcfError:
    try:
        return function(tasks[number])
    except ItemcfError as error:
        # If it were raised, Spark would retry the task and then bury the message in a stack trace.
        return error


def _write_files(targets: dict[str, str], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for path, content in zip(batch["path"], batch["content"], strict=True):
            with files.create(targets[path.as_py()]) as sink:
                sink.write(content.as_buffer())
        yield batch.select(["path"])
