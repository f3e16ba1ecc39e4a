"""Tasks on Spark, through the DataFrame API alone, so that Spark Connect works like any master."""

import os
import pickle
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from itemcf_tasks.engines import Engine, R, T
from itemcf_tasks.engines.java import LOCAL_CONF, QUICK_CONF, require_java
from itemcf_tasks.engines.shipping import pack
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.store import files


class SparkEngine(Engine):
    def __init__(self, master: str | None, conf: Mapping[str, Any], modules: Sequence[str] = ()) -> None:
        if not find_spec("pyspark"):
            raise ItemcfError("the Spark engine needs the spark extra: install itemcf again as 'itemcf[spark]'")
        self._master, self._conf, self._modules = master or os.environ.get("SPARK_REMOTE"), conf, modules
        self._is_connect, self._tag = str(self._master).startswith("sc://"), f"itemcf-{uuid.uuid4()}"
        self._scratch = tempfile.mkdtemp(prefix="itemcf-")

    @cached_property
    def session(self) -> Any:
        """Started by the first task, so a job whose output exists costs no JVM."""
        from pyspark.sql import SparkSession

        builder, conf = SparkSession.builder.appName("itemcf"), dict(self._conf)
        session: Any
        package = pack(["itemcf_tasks", *self._modules], self._scratch)
        if self._is_connect:
            session = builder.remote(self._shared_session_url(package)).config(map=conf).create()
            session.release_session_on_close = False
        elif "PYSPARK_GATEWAY_PORT" in os.environ:  # spark-submit has chosen the master and most properties
            session = builder.config(map=conf).getOrCreate()
        else:
            require_java()
            master = self._master or "local[*]"
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
            progress = {"spark.ui.showConsoleProgress": sys.stderr.isatty()}
            conf = QUICK_CONF | progress | (LOCAL_CONF if master.startswith("local") else {}) | conf
            session = builder.master(master).config(map=conf).getOrCreate()
        session.addArtifacts(package, pyfile=True)
        return session

    def _shared_session_url(self, package: str) -> str:
        """Each Connect session starts Python workers of its own, and leaves them behind. So steps that have the same
        code and properties share one, renewed by the hour because the server retires an idle session's id after one.
        """
        url, identity = str(self._master), [os.path.basename(package), self._conf, time.time() // 3600]
        if "session_id=" in url:
            return url
        base = url if ";" in url else url.rstrip("/") + "/"
        return f"{base};session_id={uuid.uuid5(uuid.NAMESPACE_OID, repr(identity))}"

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
        todo = list(tasks)
        if not todo:
            return []
        self.session.addTag(self._tag)
        numbers = self.session.range(len(todo), numPartitions=len(todo))
        rows = numbers.mapInArrow(partial(_run_tasks, function, todo), "task long, result binary").collect()
        results = [pickle.loads(row.result) for row in sorted(rows)]
        for result in results:
            if isinstance(result, ItemcfError):
                raise result
        return results

    def list_files(self, pattern: str) -> list[tuple[str, int, str]]:
        from pyspark.errors import AnalysisException

        try:
            found = self._binary_files([pattern]).selectExpr("path", "length", "unix_millis(modificationTime)")
            return [(path, size, str(version)) for path, size, version in found.collect()]
        except AnalysisException:
            return []

    def fetch(self, targets: Mapping[str, str]) -> None:
        contents = self._binary_files(list(targets)).select("path", "content")
        contents.mapInArrow(partial(_write_files, dict(targets)), "path string").collect()

    def _binary_files(self, paths: list[str]) -> Any:
        return self.session.read.format("binaryFile").option("recursiveFileLookup", True).load(paths)

    def interrupt(self) -> None:
        if "session" in self.__dict__ and self._is_connect:  # the server would carry on without us
            self.session.interruptTag(self._tag)

    def close(self) -> None:
        self.interrupt()
        if "session" in self.__dict__:
            self.session.stop()
        shutil.rmtree(self._scratch, ignore_errors=True)


def _run_tasks(function: Callable[[T], R], todo: list[T], batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
    for batch in batches:
        for number in batch["id"].to_pylist():
            try:
                result: object = function(todo[number])
            except ItemcfError as error:  # Spark would retry it, and bury the message in a stack trace
                result = error
            yield pa.record_batch({"task": [number], "result": [pickle.dumps(result)]})


def _write_files(targets: dict[str, str], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for path, content in zip(batch["path"], batch["content"], strict=True):
            with files.create(targets[path.as_py()]) as sink:
                sink.write(content.as_buffer())
        yield batch.select(["path"])
