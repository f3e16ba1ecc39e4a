"""Brings the checksums of the files that a job's tasks write back from wherever the tasks run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from itemcf_tasks.engines import Engine, R, T
from itemcf_tasks.store import checksums
from itemcf_tasks.store.checksums import Content


@dataclass(frozen=True)
class RecordingEngine:
    """Stands in for an engine during one attempt, and adds each file that a task writes into `folder` to `written`."""

    engine: Engine
    folder: str
    written: dict[str, Content]

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> list[R]:
        results = []
        for result, written in self.engine.map(partial(_run_recorded, function, self.folder), tasks):
            results.append(result)
            self.written.update(written)
        return results

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)


def _run_recorded(function: Callable[[T], R], folder: str, task: T) -> tuple[R, dict[str, Content]]:
    with checksums.recording(folder) as written:
        return function(task), written
