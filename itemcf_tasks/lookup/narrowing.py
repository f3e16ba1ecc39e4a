"""What a request's `only` leaves of the items. Working that out takes a pass over the catalogue, so it is kept."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from threading import Lock
from typing import NamedTuple

from itemcf_tasks.arrays import Array
from itemcf_tasks.artifacts.catalog import Catalog
from itemcf_tasks.errors import ItemcfError
from itemcf_tasks.ranking.attributes import Attributes
from itemcf_tasks.ranking.ranker import Ranker

Only = Mapping[str, str | Iterable[str]]  # for columns of the catalogue, the values of which an item must have one
_Key = tuple[tuple[str, str | tuple[str, ...]], ...]

KEPT_BYTES = 256 << 20
MOST_KEPT = 4096


class Selection(NamedTuple):
    is_allowed: Array  # (n_items,) by both the run's rules and the request's
    fill: Array  # the allowed ones among the items that fill a short list
    spares: list[Array]  # copies of `is_allowed` for the kernel to work in, which are not in use


class Selections:
    def __init__(self, ranker: Ranker, catalog: Catalog | None) -> None:
        self.attributes = Attributes(catalog) if catalog else None
        self.everything = Selection(ranker.business_rules.is_allowed, ranker.fill, spares=[])
        largest = 2 * self.everything.is_allowed.nbytes + self.everything.fill.nbytes
        self._most_kept = min(MOST_KEPT, KEPT_BYTES // largest + 1)
        self._kept: dict[_Key, Selection] = {}  # the oldest first
        self._lock = Lock()

    def is_at_hand(self, only: Only | None) -> bool:
        return not only or _key(only) in self._kept

    def select(self, only: Only | None) -> Selection:
        if not only:
            return self.everything
        key = _key(only)
        if selection := self._kept.get(key):
            return selection
        with self._lock:  # Threads that ask for the same one together wait for the first.
            if key not in self._kept:
                self._kept[key] = self._work_out(key)
            if len(self._kept) > self._most_kept:
                del self._kept[next(iter(self._kept))]
            return self._kept[key]

    def take_over(self, other: "Selections") -> None:
        """Work out those that another run has kept, as far as this run's catalogue has their values."""
        for key in list(other._kept):
            with suppress(ItemcfError):
                self.select(dict(key))

    def _work_out(self, conditions: _Key) -> Selection:
        if self.attributes is None:
            raise ItemcfError("`only` names columns of the catalogue, but this run has no catalogue")
        is_allowed = self.everything.is_allowed.copy()
        for column, values in conditions:
            is_allowed &= self.attributes.matching(column, values)
        fill = self.everything.fill
        return Selection(is_allowed, fill[is_allowed[fill]], spares=[])


def _key(only: Only) -> _Key:
    if not isinstance(only, Mapping):
        raise ItemcfError('`only` is a dictionary, such as {"genres": "Comedy"}')
    return tuple((column, _as_values(values)) for column, values in only.items())


def _as_values(values: object) -> str | tuple[str, ...]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return tuple(map(str, values))
    return str(values)
