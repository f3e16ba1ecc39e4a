"""Runs the trials that a search is likely to ask for next, on the cores that it would leave idle."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from itemcf_tasks.artifacts.scoring import ScoringValues
from itemcf_tasks.ranking.validation import Trial, Trials


class Lookahead:
    """No trial is run twice. A trial depends only on its values, so the search ends alike on any number of threads."""

    def __init__(self, trials: Trials, threads: int) -> None:
        self._trials = trials
        self._pool = ThreadPoolExecutor(threads)
        self._threads = threads
        self._started: dict[str, Future[Trial]] = {}

    def run(self, values: ScoringValues, likely_next: Iterable[ScoringValues] = ()) -> Trial:
        wanted = self._start(values)
        for guess in likely_next:
            if wanted.done() or sum(not trial.done() for trial in self._started.values()) >= self._threads:
                break
            self._start(guess)
        return wanted.result()

    def _start(self, values: ScoringValues) -> Future[Trial]:
        key = values.model_dump_json()
        if key not in self._started:
            self._started[key] = self._pool.submit(self._trials.run, values)
        return self._started[key]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown()
