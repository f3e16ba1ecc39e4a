"""Tasks on threads. The kernels, NumPy and Arrow all release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from itemcf_tasks.engines import Engine, R, T


class EmbeddedEngine(Engine):
    def __init__(self, threads: int | None = None) -> None:
        self._pool = ThreadPoolExecutor(threads or pa.cpu_count())  # Arrow's count respects CPU affinity

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
        futures = [self._pool.submit(function, task) for task in tasks]
        try:
            return [future.result() for future in futures]
        finally:
            # A failed attempt's folder is removed, so nothing may still be writing to it.
            for future in [future for future in futures if not future.cancel()]:
                future.exception()
            pa.default_memory_pool().release_unused()

    def interrupt(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        self._pool.shutdown()
