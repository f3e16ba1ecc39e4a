"""Runs tasks on threads. The kernels, NumPy and Arrow all release the GIL."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait

import pyarrow as pa

from itemcf_tasks.engines import Engine, R, T
from itemcf_tasks.engines.limits import usable_threads


class EmbeddedEngine(Engine):
    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or usable_threads()
        self._pool = ThreadPoolExecutor(self.threads)

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
        futures = [self._pool.submit(function, task) for task in tasks]
        try:
            return [future.result() for future in _with_progress(futures)]
        finally:
            # A failed attempt's folder is about to be removed, so no task may still be writing to it.
            started = [future for future in futures if not future.cancel()]
            wait(started)
            pa.default_memory_pool().release_unused()
            pa.system_memory_pool().release_unused()  # This also returns what NumPy has freed on other threads.

    def interrupt(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        self._pool.shutdown()


def _with_progress(tasks: list[T]) -> Iterable[T]:
    """Draw a bar, if there is a terminal to see it on. Importing tqdm takes a twentieth of a small run."""
    if not sys.stderr.isatty():
        return tasks
    from tqdm import tqdm

    return tqdm(tasks, unit="task", leave=False, delay=0.5)
