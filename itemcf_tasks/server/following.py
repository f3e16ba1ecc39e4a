"""Keeps the served run loaded, so that no request waits for the store or fails with it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from itemcf_tasks.lookup import Run
from itemcf_tasks.store import layout
from itemcf_tasks.store.watching import ServedRunWatch

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
RETRY_SECONDS = 10  # between attempts to load the same run, each of which may read all its files


class Follower:
    def __init__(self, store: str) -> None:
        self.run: Run | None = None  # It is replaced in one step, and only by a run that is ready.
        self.problem: str | None = None  # why the last look at the store failed
        self.runs_loaded = 0
        self._store = store
        self._watch = ServedRunWatch(store)
        self._failed_folder: str | None = None
        self._retry_time = 0.0

    @contextmanager
    def following(self) -> Iterator[None]:
        """Load the served run if there is one, and then keep looking in the background."""
        stopped = threading.Event()

        def follow() -> None:
            while not stopped.wait(POLL_SECONDS):
                self.refresh()

        self.refresh()
        # A daemon, so that a store that hangs cannot keep the process from ending.
        threading.Thread(target=follow, name="itemcf-follower", daemon=True).start()
        try:
            yield
        finally:
            stopped.set()

    def refresh(self) -> None:
        try:
            if self.run is None:
                layout.check(self._store)
            folder = f"{self._store}/{self._watch.entry().folder}"
            if folder == self._failed_folder and time.monotonic() < self._retry_time:
                return
            if self.run is None or self.run.output.folder != folder:
                self._load(folder)
        except Exception as error:  # Whatever is wrong with the store, the loaded run must go on being served.
            if str(error) != self.problem:
                state = f"Still serving run {self.run.published.run}" if self.run else "Nothing to serve yet"
                logger.warning("%s: %s", state, error)
            self.problem = str(error)
            return
        if self.problem is not None:
            logger.info("The store can be read again")
        self.problem = None

    def _load(self, folder: str) -> None:
        try:
            run = Run(folder, preload=True)
            if self.run:
                run.take_over_filters(self.run)
        except Exception:
            self._failed_folder = folder
            self._retry_time = time.monotonic() + RETRY_SECONDS
            raise
        self.run = run
        self.runs_loaded += 1
        logger.info("Serving run %s", self.run.published.run)
