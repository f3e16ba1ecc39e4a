"""An engine runs a job's tasks, on threads or on Spark. The tasks read and write their data in the store."""

from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from types import TracebackType
from typing import Any, Self, TypeVar

from itemcf_tasks.errors import ItemcfError

T = TypeVar("T")
R = TypeVar("R")


class Engine:
    threads = 1  # how many a task may use while it is the only one

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
        """Call the function on each task, and return the results in the tasks' order.

        A task may be run twice. Its result should be small, such as paths and counts.
        """
        raise NotImplementedError

    def list_files(self, pattern: str) -> list[tuple[str, int, str]]:
        """The URI, size and version of the files on a file system that Arrow does not reach."""
        raise ItemcfError(f"{pattern} is on a Hadoop file system, which only the Spark engine reads ratings from")

    def fetch(self, targets: Mapping[str, str]) -> None:
        """Copy files that `list_files` found. `targets` maps each file's URI to a path in the store."""
        raise NotImplementedError

    def query(self, sql: str) -> Any:
        """The few rows of a query on Spark's catalogue, as an Arrow table."""
        raise ItemcfError("only the Spark engine can read Spark's tables: give --engine spark")

    def save_query(self, sql: str, prefix: str) -> list[str]:
        """Write the rows of such a query into Parquet files whose paths start with `prefix`, and return the paths."""
        raise NotImplementedError

    def interrupt(self) -> None:
        """Cancel the tasks that are under way. A signal handler may call this."""

    def close(self) -> None:
        """Release whatever the engine started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()


def open_engine(
    name: str,
    master: str | None = None,
    conf: Mapping[str, Any] | None = None,
    threads: int | None = None,
    measure: str = "",
) -> Engine:
    """The engine called `embedded` or `spark`.

    `master` and `conf` are Spark's. `threads` is the number of tasks that run at once on this machine.
    `measure` is the similarity measure's name. If it is a dotted path, its package is shipped to Spark's executors.
    """
    if name == "embedded":
        from itemcf_tasks.engines.embedded import EmbeddedEngine

        return EmbeddedEngine(threads)
    if not find_spec("pyspark"):
        raise ItemcfError("the Spark engine needs the spark extra: install itemcf again as 'itemcf[spark]'")

    from itemcf_tasks.engines.spark_classic import ClassicEngine
    from itemcf_tasks.engines.spark_connect import ConnectEngine, wants_connect

    packages = ["itemcf_tasks"]
    if "." in measure:
        packages.append(measure.partition(".")[0])
    if wants_connect(master):
        return ConnectEngine(master, conf or {}, packages)
    return ClassicEngine(master or f"local[{threads or '*'}]", conf or {}, packages)
