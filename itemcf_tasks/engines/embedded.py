"""Tasks on threads. The kernels, NumPy and Arrow all release the GIL."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from itemcf_tasks.engines import Engine, R, T


class EmbeddedEngine(Engine):
    def __init__(self, threads: int | None = None) -> None:
        _spare_arrow_pandas()
        self._pool = ThreadPoolExecutor(threads or pa.cpu_count())  # Arrow's count respects CPU affinity

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
        futures = [self._pool.submit(function, task) for task in tasks]
        try:
            results: list[R] = []
            for future in futures:
                _show(f"  {len(results)} of {len(futures)} tasks")
                results.append(future.result())
            return results
        finally:
            _show("")
            # A failed attempt's folder is removed, so nothing may still be writing to it.
            for future in [future for future in futures if not future.cancel()]:
                future.exception()
            pa.default_memory_pool().release_unused()

    def interrupt(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        self._pool.shutdown()


def _show(progress: str) -> None:
    if sys.stderr.isatty():
        print(f"\x1b[K{progress}", end="\r", file=sys.stderr, flush=True)


def _spare_arrow_pandas() -> None:
    """Arrow imports pandas, if it is installed, to see whether its first array is a Series. That takes 0.2 s.

    It looks only once, and looks again when it is really asked for pandas.
    """
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(finder)


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError(name)
