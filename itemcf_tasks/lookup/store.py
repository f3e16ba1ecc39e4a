"""A store, which answers from whichever run is served."""

import os
from collections.abc import Iterable
from datetime import date
from functools import lru_cache

from itemcf_tasks.lookup.answers import Answers, Contribution, Id, Neighbour, Recommendation
from itemcf_tasks.lookup.narrowing import Only
from itemcf_tasks.lookup.run import Run
from itemcf_tasks.settings.config import absolute
from itemcf_tasks.store import layout, ledger
from itemcf_tasks.store.watching import ServedRunWatch


class Store:
    """Answers from whichever run is served at the time of the call."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = absolute(os.fspath(path))
        layout.check(self.path)
        self._watch = ServedRunWatch(self.path)
        self._open = lru_cache(4)(Run)

    def run(self, as_of: date | None = None, run_id: str | None = None) -> Run:
        """The served run, or that of a date or an id. Keep it for several answers from the same run."""
        entry = ledger.choose(self.path, as_of, run_id) if as_of or run_id else self._watch.entry()
        return self._open(f"{self.path}/{entry.folder}")

    def recommend(
        self,
        user: Id | None,
        count: int | None = None,
        *,
        recent: Iterable[Id] = (),
        exclude: Iterable[Id] = (),
        only: Only | None = None,
    ) -> Answers[Recommendation]:
        return self.run().recommend(user, count, recent=recent, exclude=exclude, only=only)

    def similar(
        self, item: Id, count: int | None = None, *, exclude: Iterable[Id] = (), only: Only | None = None
    ) -> Answers[Neighbour]:
        return self.run().similar(item, count, exclude=exclude, only=only)

    def for_basket(
        self,
        items: Iterable[Id],
        count: int | None = None,
        *,
        exclude: Iterable[Id] = (),
        only: Only | None = None,
    ) -> Answers[Recommendation]:
        return self.run().for_basket(items, count, exclude=exclude, only=only)

    def explain(self, user: Id, item: Id) -> Answers[Contribution]:
        return self.run().explain(user, item)
