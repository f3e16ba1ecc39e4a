"""An engine runs a job's tasks. Tasks exchange blocks through the store, so that is nearly all it does."""

from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import Any, Self, TypeVar

from itemcf_tasks.errors import ItemcfError

T = TypeVar("T")
R = TypeVar("R")


class Engine:
    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
        """Results in the tasks' order. A task may run twice, and returns paths and counts, not data."""
        raise NotImplementedError

    def list_files(self, pattern: str) -> list[tuple[str, int, str]]:
        """The URI, size and version of the files on a file system that Arrow does not reach."""
        raise ItemcfError(f"{pattern} is on a Hadoop file system, which only the Spark engine reads ratings from")

    def fetch(self, targets: Mapping[str, str]) -> None:
        """Copy such files to where tasks can read them."""
        raise NotImplementedError

    def interrupt(self) -> None:
        """Stop the work that is under way, from a signal handler."""

    def close(self) -> None:
        pass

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
    """`measure` is the similarity's name. A dotted one has its module shipped to Spark's executors."""
    if name == "embedded":
        from itemcf_tasks.engines.embedded import EmbeddedEngine

        return EmbeddedEngine(threads)
    from itemcf_tasks.engines.spark import SparkEngine

    return SparkEngine(master, conf or {}, [measure.partition(".")[0]] if "." in measure else [])
